"""Replies that people rated from 1 to 5."""

import json
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from rejoinder.corpus.readers.records import json_records
from rejoinder.corpus.readers.text import read_text
from rejoinder.errors import RejoinderError


class Rated(NamedTuple):
    context: tuple[str, ...]
    reply: str
    rating: float


def read_ratings(path: Path) -> list[Rated]:
    """JSON Lines of `{"context": [...], "response", "overall"}`, or GRADE's array of judgements."""
    return [_rated(record, place) for place, record in json_records(read_text(path), path)]


def _rated(record: Any, place: str) -> Rated:
    try:
        if "HumanScores" in record:
            context, reply = record["Context"].split("|||"), record["Response"]
            rating = fmean(json.loads(record["HumanScores"]))
        else:
            context, reply, rating = record["context"], record["response"], float(record["overall"])
        turns = (context,) if isinstance(context, str) else tuple(context)
        if all(isinstance(text, str) for text in (*turns, reply)) and turns and 1 <= rating <= 5:
            return Rated(turns, reply, rating)
    except (KeyError, TypeError, ValueError, AttributeError):
        pass
    raise RejoinderError(f'{place}: expected {{"context": [...], "response": ..., "overall": a rating from 1 to 5}}.')
