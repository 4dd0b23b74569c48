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
from rejoinder.evaluation.eval_set import EvalSet, EvaluatedSystem
from rejoinder.evaluation.metrics import Answers
from rejoinder.evaluation.protocols.scorer import DEFAULT
from rejoinder.readers import grid
from rejoinder.readers.text import read_text
from rejoinder.store.files import reading

KEY_FILE = "key.json"

_QUESTIONS = {
    "diversity": "Which reply says more, and is less of a stock phrase?",
    "relevance": "Which reply fits the conversation better?",
    "fluency": "Which reply is better written?",
}
_INSTRUCTION = "For each row and question, write A, B or tie."
_SIDES = {"a": 0, "b": 1}
_TIES = {"tie", "=", "same", "equal", "both", "neither"}
_WIN, _LOSS, _TIE = range(3)
_CONTEXT_TURNS = 4


class SheetKey(BaseModel):
    systems: list[str]
    rows: dict[str, tuple[int, int, int]]  # by a row's id: its rater, its context, and the side of the first system


@dataclass(frozen=True)
class Preference:
    """How the raters answered one question."""

    kappa: float | None  # Fleiss's. None with one rater, or where all judgements are the same
    win: float  # the percentage of all judgements that favour the first system
    loss: float
    tie: float


@dataclass(frozen=True)
class SheetTally:
    systems: list[str]
    raters: int
    contexts: int
    questions: dict[str, Preference]


def make_sheets(
    data: Sequence[Path],
    first: Path,
    second: Path,
    out: Path,
    *,
    raters: int,
    limit: int,
    train: Sequence[Path],
    reply_as: Sequence[str],
    seed: int,
) -> int:
    """Write a sheet of the two systems' best replies for each rater, and the key. Gives the rows on a sheet."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise RejoinderError(f"{out} already holds something. Choose another --out.")
    systems = {
        f"first ({first.name})": EvaluatedSystem.at(first),
        f"second ({second.name})": EvaluatedSystem.at(second),
    }
    eval_set = EvalSet.set_up(data, list(systems.values()), train, reply_as, DEFAULT, limit)
    answers = {name: eval_set.answers(system, 1, seed, "default", quiet=False) for name, system in systems.items()}
    _write_sheets(eval_set.cases, answers, raters, seed, out)
    return len(eval_set.cases)


def _write_sheets(cases: Sequence[Dialogue], systems: dict[str, Answers], raters: int, seed: int, folder: Path) -> None:
    """Each rater gets the rows in another order, with each system as often on the left as on the right."""
    rng = random.Random(seed)
    key = SheetKey(systems=list(systems), rows={})
    row_numbers = iter(rng.sample(range(10**6, 10**7), raters * len(cases)))
    folder.mkdir(parents=True, exist_ok=True)
    for rater in range(raters):
        sides = [number % 2 for number in rng.sample(range(len(cases)), len(cases))]
        order = rng.sample(range(len(cases)), len(cases))
        # With a byte-order mark, spreadsheets take the file for UTF-8.
        with (folder / f"rater-{rater + 1}.csv").open("x", encoding="utf-8-sig", newline="") as file:
            sheet = csv.writer(file)
            sheet.writerow([_INSTRUCTION])
            sheet.writerows([f"{name}: {text}"] for name, text in _QUESTIONS.items())
            sheet.writerow([])
            sheet.writerow(["id", "conversation", "reply A", "reply B", *_QUESTIONS])
            for index in order:
                row_id = f"r{next(row_numbers)}"
                side = sides[index]
                key.rows[row_id] = (rater, index, side)
                context = _quoted("\n".join(turn.text for turn in cases[index].turns[-_CONTEXT_TURNS:]))
                replies = [_quoted(answers[index][0] if answers[index] else "") for answers in systems.values()]
                sheet.writerow([row_id, context, replies[side], replies[1 - side], *[""] * len(_QUESTIONS)])
    (folder / KEY_FILE).write_text(key.model_dump_json(), encoding="utf-8")


def _quoted(cell: str) -> str:
    """Quotation marks keep a spreadsheet from taking the text for a formula, a number or a date."""
    return f"“{cell}”"


def tally_sheets(key_path: Path, sheets: Sequence[Path]) -> SheetTally:
    with reading(key_path):
        key = SheetKey.model_validate_json(key_path.read_bytes())
    judgements = _read_judgements(key, key_path, sheets)
    raters = {rater for rater, _ in judgements}
    for row_id, (rater, index, _) in key.rows.items():
        if rater in raters and (rater, index) not in judgements:
            raise RejoinderError(f"Row {row_id} is missing from rater {rater + 1}'s sheet.")
    outcomes = np.array([judgements[place] for place in sorted(judgements)]).reshape(len(raters), -1, len(_QUESTIONS))
    counts = np.eye(3)[outcomes].sum(0)  # [contexts, questions, outcomes]
    preferences = {}
    for number, question in enumerate(_QUESTIONS):
        win, loss, tie = (100 * counts[:, number].mean(0) / len(raters)).tolist()
        preferences[question] = Preference(fleiss_kappa(counts[:, number]), win, loss, tie)
    return SheetTally(key.systems, len(raters), len(counts), preferences)


def _read_judgements(key: SheetKey, key_path: Path, sheets: Sequence[Path]) -> dict[tuple[int, int], list[int]]:
    """The outcome of each question, by rater and context."""
    judgements: dict[tuple[int, int], list[int]] = {}
    for path in sheets:
        for place, cells in _read_rows(path):
            row_id = cells["id"].casefold()
            if row_id not in key.rows:
                raise RejoinderError(f"{place}: {cells['id']!r} is not a row of the sheets that {key_path} belongs to.")
            rater, index, side = key.rows[row_id]
            if (rater, index) in judgements:
                raise RejoinderError(f"{place}: this row of rater {rater + 1}'s sheet was already read.")
            judgements[rater, index] = [_outcome(cells[question], side, place, question) for question in _QUESTIONS]
    return judgements


def _read_rows(path: Path) -> list[tuple[str, dict[str, str]]]:
    """Each row's place in the file, and its cells by column."""
    text = read_text(path)
    names = {name: name for name in ("id", *_QUESTIONS)}
    header = grid.find_header(text, names, [tuple(names)])
    rows = []
    if header is not None and len(header.columns) >= len(names):
        rows = grid.rows(text, path, header)
    if not rows:
        raise RejoinderError(f"{path}: not a sheet. It needs rows under the columns {', '.join(names)}.")
    return [(place, {name: tidy(cell) for name, cell in cells.items()}) for place, cells in rows]


def _outcome(cell: str, first_side: int, place: str, question: str) -> int:
    answer = cell.casefold().removeprefix("reply").strip(" .'")
    if answer in _TIES:
        return _TIE
    if answer not in _SIDES:
        raise RejoinderError(f"{place}: {question} is {repr(cell) if cell else 'empty'}. Write A, B or tie.")
    return _WIN if _SIDES[answer] == first_side else _LOSS


def fleiss_kappa(counts: np.ndarray) -> float | None:
    """`counts` is [items, categories], the number of raters who chose each."""
    raters = counts[0].sum()
    chance_agreement = ((counts.sum(0) / counts.sum()) ** 2).sum()
    if raters < 2 or chance_agreement == 1:
        return None
    agreement = (counts * (counts - 1)).sum(1).mean() / (raters * (raters - 1))
    return float((agreement - chance_agreement) / (1 - chance_agreement))
