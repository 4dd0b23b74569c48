"""From a conversation to a few replies. Start reading at `responder.py`.

An answer is made in four steps, and each hands one kind of object to the next:

1. Prepare. A `Request` holds the caller's options. With one conversation, scrubbed (`situation.py`) and checked
   (`familiarity.py`), it becomes a `Question`. If the network is to write, the question carries a `Job` for it.
2. Generate. The network turns each job into a `Pool` of `Candidate`s (`candidates.py`, over `decoding.py` and
   `beams.py`). A model with a memory also recalls the team's own sentences (`recall.py`, `completion.py`).
3. Filter. The candidates pass the one list of filters in `filters.py`, and their blanks and values are filled in.
4. Select. A few of them become the `Suggestion`s of an `Answer` (`selection.py`, or `covering.py` with a memory).

`acts.py` has steps 2 and 4 for a model with acts. `approved.py` and `macros.py` rank a team's saved replies.
"""
