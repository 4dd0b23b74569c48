"""Training one run of a row, and storing what it says. Scoring comes later, and needs no model."""

import shutil
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import from_json, to_json

from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.evaluation.likelihood import Likelihood, log_marginal, score_references, summarise_likelihood
from rejoinder.evaluation.protocols.scorer import DEFAULT, protocol_named
from rejoinder.experiments.datasets import Dataset
from rejoinder.experiments.plan import PlannedRun
from rejoinder.store.config import TrainingSummary, is_finished
from rejoinder.store.files import replacing
from rejoinder.store.folder import load_model
from rejoinder.store.run_record import read_run_record
from rejoinder.suggest.responder import Responder
from rejoinder.suggest.types import Request, texts_of
from rejoinder.training.interruption import TimeLimit
from rejoinder.training.train import train

_PIECE_SIZE = 256  # contexts


class RunOutput(BaseModel):
    plan: str  # the row's `output_key` when this was made
    summary: TrainingSummary
    parameters: int
    answering_minutes: float
    raw: list[list[str]]  # under the paper's protocol, for the test cases
    suggestions: list[list[str]]  # under the default protocol, for the clean cases
    likelihood: Likelihood  # of the clean cases
    nats: list[float]  # for each reply that the likelihood covers


def read_output(folder: Path, run: PlannedRun) -> RunOutput | None:
    """The run's stored output, unless there is none or it was made under other settings."""
    try:
        output = RunOutput.model_validate_json(_output_path(folder, run).read_bytes())
    except (FileNotFoundError, ValidationError):
        return None
    return output if output.plan == run.row.output_key else None


def _output_path(folder: Path, run: PlannedRun) -> Path:
    return folder / "answers" / f"{run.name}.json"


def is_trained(folder: Path, run: PlannedRun) -> bool:
    record = read_run_record(run.model_folder(folder))
    return record is not None and is_finished(run.model_folder(folder), record.name)


def train_run(run: PlannedRun, dataset: Dataset, folder: Path, quiet: bool) -> None:
    train(
        dataset.path("train"),
        run.model_folder(folder),
        valid=dataset.path("valid"),
        recipe=run.row.recipe,
        reply_as=dataset.repliers,
        seed=run.seed,
        settings=run.row.settings,
        quiet=quiet,
        matchers=folder / "matchers",
    )


def answer_run(paper: str, run: PlannedRun, dataset: Dataset, folder: Path, limit: TimeLimit) -> None:
    """Store the run's output. At the limit it raises KeyboardInterrupt, as training does, and keeps what is done."""
    row = run.row
    model = load_model(run.model_folder(folder))
    test = dataset.cases("test", row.effort.contexts)
    clean = dataset.cases("clean", row.effort.contexts)
    responder = Responder(model, row.reply)
    paper_responder = Responder(model, row.reply | row.entry.paper_reply)
    path = _output_path(folder, run)
    pieces = _Pieces(path.with_name(f".{run.name}-{row.output_key}"), limit)

    def sample(cases: Sequence[Dialogue]) -> list[list[str]]:
        return list(paper_responder.sample(cases, Request(protocol_named(paper).replies, run.seed)))

    def suggest(cases: Sequence[Dialogue]) -> list[list[str]]:
        return texts_of(list(responder.answer(cases, Request(DEFAULT.replies, run.seed, always=True))))

    def score() -> dict[str, object]:
        references = score_references(responder.model, clean, run.seed, row.effort.likelihood_replies, row.effort.draws)
        return {
            "likelihood": summarise_likelihood(references, model.system.code_count > 0, model.system.noise_size > 0),
            "nats": [-log_marginal(reference.evidence).item() for reference in references],
        }

    raw = pieces.answers("raw", test, sample)
    suggestions = pieces.answers("suggestions", clean, suggest)
    scored = pieces.get("likelihood", score)
    output = RunOutput(
        plan=row.output_key,
        summary=model.config.summary,
        parameters=sum(weight.numel() for weight in model.system.parameters()),
        answering_minutes=pieces.seconds / 60,
        raw=raw,
        suggestions=suggestions,
        likelihood=scored["likelihood"],
        nats=scored["nats"],
    )
    with replacing(path) as draft:
        draft.write_text(output.model_dump_json(), encoding="utf-8")
    shutil.rmtree(pieces.folder)


class _Pieces:
    """Parts of a run's output, each of which is computed once however often the command is stopped."""

    def __init__(self, folder: Path, limit: TimeLimit) -> None:
        self.folder = folder
        self.limit = limit
        self.seconds = 0.0  # that the pieces read so far took to compute
        folder.mkdir(parents=True, exist_ok=True)

    def get(self, name: str, compute: Callable[[], object]) -> Any:
        """The piece as read from its JSON file, which is written first if it is missing."""
        path = self.folder / f"{name}.json"
        if not path.exists():
            if not self.limit.allows_work():
                raise KeyboardInterrupt
            began = time.monotonic()
            with replacing(path) as draft:
                draft.write_bytes(to_json({"value": compute(), "seconds": time.monotonic() - began}))
        piece = from_json(path.read_bytes())
        self.seconds += piece["seconds"]
        return piece["value"]

    def answers(
        self, name: str, cases: Sequence[Dialogue], answer: Callable[[Sequence[Dialogue]], list[list[str]]]
    ) -> list[list[str]]:
        answers = []
        for start in range(0, len(cases), _PIECE_SIZE):
            answers += self.get(f"{name}-{start}", partial(answer, cases[start : start + _PIECE_SIZE]))
        return answers
