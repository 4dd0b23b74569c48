"""A module for each foreign format. The native one is in `readers/messages.py`, and tables are in `readers/tables/`.

Every format has a `NAME`, which `inspect` shows, and one of three interfaces:

- A text format has `recognises(head, intake)` and `parse(source, intake)`. It is listed in `readers/__init__.py`.
- A JSON format has `recognises(record)` and `parse(record, place, intake)`. It is listed in `readers/records.py`.
- A JSON format whose threads span records or files is a `Gatherer`, and is listed there too.

Mail is apart from these: it is recognised by its bytes, and collected in a `Mailbox`.
"""
