"""Circa (Louis et al. 2020): yes/no questions, each with about ten indirect answers that people labelled."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rejoinder.dialogues.dialogue import ASSISTANT, USER, Dialogue, Turn, tidy
from rejoinder.errors import RejoinderError
from rejoinder.readers.records import json_records
from rejoinder.readers.text import read_text
from rejoinder.text.words import words

YES = "yes"
NO = "no"
CONDITIONAL = "conditional"
UNCLEAR = "unclear"  # the annotators did not agree

_COLUMNS = ("question-x", "answer-y", "goldstandard2")
_LABELS = {
    "yes": YES,
    "no": NO,
    "yes, subject to some conditions": CONDITIONAL,
    "in the middle, neither yes nor no": "middle",
    "other": "other",
}


@dataclass(frozen=True)
class CircaQuestion:
    text: str
    answers: tuple[str, ...]
    labels: tuple[str, ...]  # one for each answer

    def pairs(self) -> list[Dialogue]:
        return [Dialogue((Turn(USER, self.text), Turn(ASSISTANT, answer))) for answer in self.answers]

    def case(self) -> Dialogue:
        return Dialogue((Turn(USER, self.text),), references=self.answers)


def read_circa(path: Path) -> list[CircaQuestion]:
    """Questions that differ only in case and punctuation are one."""
    rows = _published_rows(path) if ".tsv" in map(str.lower, path.suffixes) else _converted_rows(path)
    groups: dict[tuple[str, ...], list[tuple[str, str, str]]] = defaultdict(list)
    for question, answer, label in rows:
        if words(question) and tidy(answer):
            groups[tuple(words(question))].append((tidy(question), tidy(answer), label))
    questions = []
    for group in groups.values():
        spellings, answers, labels = zip(*group, strict=True)
        questions.append(CircaQuestion(spellings[0], answers, labels))
    return questions


def _published_rows(path: Path) -> Iterator[tuple[str, str, str]]:
    """The question, the answer and the label of each row of Circa's own table."""
    header, *lines = (line.split("\t") for line in read_text(path).split("\n"))
    header = [name.strip().lower() for name in header]
    for name in _COLUMNS:
        if name not in header:
            raise RejoinderError(f"{path}: there is no column {name}, as Circa's own file has.")
    for number, cells in enumerate(lines, start=2):
        if len(cells) == len(header):
            question, answer, label = (cells[header.index(name)] for name in _COLUMNS)
            yield question, answer, _LABELS.get(label.strip().lower(), UNCLEAR)
        elif any(map(str.strip, cells)):
            raise RejoinderError(f"{path}, line {number}: {len(cells)} columns, where the header has {len(header)}.")


def _converted_rows(path: Path) -> Iterator[tuple[str, str, str]]:
    """The same from JSON Lines that have a record for each question."""
    for place, record in json_records(read_text(path), path):
        try:
            (question,) = record["context"]
            labelled = list(zip(record["good"], record["labels"]["good"], strict=True))
        except (KeyError, TypeError, ValueError):
            raise RejoinderError(f'{place}: expected a "context", its "good" answers, and "labels" for each.') from None
        for answer, label in labelled:
            yield str(question), str(answer), str(label)
