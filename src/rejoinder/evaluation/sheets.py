"""Comparing two systems by people's judgement, as in Sun et al.: blind sheets to fill in, and their tally."""

import csv
import random
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from rejoinder.dialogues.dialogue import Dialogue, tidy
from rejoinder.errors import RejoinderError
from rejoinder.evaluation.metrics import Answers
from rejoinder.readers import grid
from rejoinder.readers.text import read_text
from rejoinder.store.files import reading

QUESTIONS = {
    "diversity": "Which reply says more, and is less of a stock phrase?",
    "relevance": "Which reply fits the conversation better?",
    "fluency": "Which reply is better written?",
}
KEY = "key.json"
_INSTRUCTION = "For each row and question, write A, B or tie."
_SIDES = {"a": 0, "b": 1}
_TIES = {"tie", "=", "same", "equal", "both", "neither"}
_WIN, _LOSS, _TIE = range(3)
_CONTEXT_TURNS = 4


class Key(BaseModel):
    systems: list[str]
    rows: dict[str, tuple[int, int, int]]  # a row's id: its rater, its context, and the side of the first system


@dataclass(frozen=True)
class Verdict:
    kappa: float | None  # Fleiss's; None with one rater, or where all judgements are the same
    win: float  # percent of all judgements, for the first system
    loss: float
    tie: float


@dataclass(frozen=True)
class Tally:
    systems: list[str]
    raters: int
    contexts: int
    questions: dict[str, Verdict]


def write_sheets(cases: Sequence[Dialogue], systems: dict[str, Answers], raters: int, seed: int, folder: Path) -> None:
    """Each rater gets the rows in another order, with each system as often on the left as on the right."""
    rng, rows = random.Random(seed), dict[str, tuple[int, int, int]]()
    ids = iter(rng.sample(range(10**6, 10**7), raters * len(cases)))
    folder.mkdir(parents=True, exist_ok=True)
    for rater in range(raters):
        sides = rng.sample(range(len(cases)), len(cases))
        # With a byte-order mark, spreadsheets take the file for UTF-8.
        with (folder / f"rater-{rater + 1}.csv").open("x", encoding="utf-8-sig", newline="") as file:
            sheet = csv.writer(file)
            sheet.writerows([[_INSTRUCTION], *([f"{name}: {text}"] for name, text in QUESTIONS.items()), []])
            sheet.writerow(["id", "conversation", "reply A", "reply B", *QUESTIONS])
            for index in rng.sample(range(len(cases)), len(cases)):
                row, side = f"r{next(ids)}", sides[index] % 2
                rows[row] = rater, index, side
                replies = [_as_text(" ".join(answers[index][:1])) for answers in systems.values()]
                said = _as_text("\n".join(turn.text for turn in cases[index].turns[-_CONTEXT_TURNS:]))
                sheet.writerow([row, said, replies[side], replies[1 - side], *[""] * len(QUESTIONS)])
    (folder / KEY).write_text(Key(systems=list(systems), rows=rows).model_dump_json(), encoding="utf-8")


def _as_text(cell: str) -> str:
    """In quotation marks, so that no spreadsheet takes it for a formula, a number or a date."""
    return f"“{cell}”"


def tally_sheets(key_path: Path, sheets: Sequence[Path]) -> Tally:
    with reading(key_path):
        key = Key.model_validate_json(key_path.read_bytes())
    judgements: dict[tuple[int, int], list[int]] = {}
    for path in sheets:
        for place, cells in _rows(path):
            if (row := cells["id"].casefold()) not in key.rows:
                raise RejoinderError(f"{place}: {cells['id']!r} is not a row of the sheets that {key_path} belongs to.")
            rater, index, side = key.rows[row]
            if (rater, index) in judgements:
                raise RejoinderError(f"{place}: this row of rater {rater + 1}'s sheet was already read.")
            judgements[rater, index] = [_outcome(cells[question], side, place, question) for question in QUESTIONS]
    raters = sorted({rater for rater, _ in judgements})
    if missing := [
        row for row, (rater, index, _) in key.rows.items() if rater in raters and (rater, index) not in judgements
    ]:
        raise RejoinderError(f"Row {missing[0]} is missing from rater {key.rows[missing[0]][0] + 1}'s sheet.")
    outcomes = np.array([judgements[place] for place in sorted(judgements)]).reshape(len(raters), -1, len(QUESTIONS))
    counts = np.eye(3)[outcomes].sum(0)  # [contexts, questions, outcomes]
    verdicts = {
        question: Verdict(fleiss_kappa(own), *(100 * own.mean(0) / len(raters)).tolist())
        for question, own in zip(QUESTIONS, counts.swapaxes(0, 1), strict=True)
    }
    return Tally(key.systems, len(raters), len(counts), verdicts)


def _rows(path: Path) -> list[tuple[str, dict[str, str]]]:
    text, names = read_text(path), {name: name for name in ("id", *QUESTIONS)}
    header = grid.find_header(text, names, [tuple(names)])
    if header is None or len(header.columns) < len(names) or not (rows := grid.rows(text, path, header)):
        raise RejoinderError(f"{path}: not a sheet. It needs rows under the columns {', '.join(names)}.")
    return [(place, {name: tidy(cell) for name, cell in row.items()}) for place, row in rows]


def _outcome(cell: str, first_side: int, place: str, question: str) -> int:
    answer = cell.casefold().removeprefix("reply").strip(" .'")
    if answer in _TIES:
        return _TIE
    if answer not in _SIDES:
        raise RejoinderError(f"{place}: {question} is {repr(cell) if cell else 'empty'}. Write A, B or tie.")
    return _WIN if _SIDES[answer] == first_side else _LOSS


def fleiss_kappa(counts: np.ndarray) -> float | None:
    """From [items, categories], the number of raters who chose each."""
    raters, by_chance = counts[0].sum(), ((counts.sum(0) / counts.sum()) ** 2).sum()
    if raters < 2 or by_chance == 1:
        return None
    agreeing = (counts * (counts - 1)).sum(1).mean() / (raters * (raters - 1))
    return float((agreeing - by_chance) / (1 - by_chance))
