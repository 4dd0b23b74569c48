"""Training one run of a row, and keeping what it says. Scoring comes later, and needs no model."""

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
from rejoinder.evaluation.protocols.scorer import REPLIES
from rejoinder.experiments.datasets import Dataset
from rejoinder.experiments.plan import Row, Run, key_of
from rejoinder.recipes.loading import load_recipe
from rejoinder.store.config import TrainingSummary, is_finished
from rejoinder.store.files import replacing
from rejoinder.store.folder import load_model
from rejoinder.store.run_record import read_run_record
from rejoinder.suggest.responder import Responder
from rejoinder.suggest.types import Request, texts_of
from rejoinder.training.interruption import TimeLimit
from rejoinder.training.train import train

_PIECE = 256  # contexts


class RunOutput(BaseModel):
    plan: str
    summary: TrainingSummary
    parameters: int
    answering_minutes: float
    raw: list[list[str]]  # under the paper's protocol, for the test cases
    suggestions: list[list[str]]  # under the default protocol, for the clean ones
    likelihood: Likelihood  # of the clean ones
    nats: list[float]  # for each reply that the likelihood covers


def output_path(folder: Path, run: Run) -> Path:
    return folder / "answers" / f"{run.name}.json"


def read_output(folder: Path, run: Run) -> RunOutput | None:
    try:
        output = RunOutput.model_validate_json(output_path(folder, run).read_bytes())
    except (FileNotFoundError, ValidationError):
        return None
    return output if output.plan == plan_key(run.row) else None


def plan_key(row: Row) -> str:
    reply = load_recipe(row.recipe, row.settings | row.entry.reply).reply.model_dump(exclude_defaults=True)
    return key_of(row.training_key, reply, row.entry.paper_reply, row.effort.model_dump())


def is_trained(folder: Path, run: Run) -> bool:
    record = read_run_record(run.model_folder(folder))
    return record is not None and is_finished(run.model_folder(folder), record.name)


def train_run(run: Run, dataset: Dataset, folder: Path, quiet: bool) -> None:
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


def answer_run(paper: str, run: Run, dataset: Dataset, folder: Path, limit: TimeLimit) -> None:
    """Raises KeyboardInterrupt at the limit, as training does. The pieces that are done are kept."""
    row, seed, effort = run.row, run.seed, run.row.effort
    model = load_model(run.model_folder(folder))
    test, clean = (dataset.cases(split, effort.contexts) for split in ("test", "clean"))
    usual, as_in_paper = Responder(model, row.reply), Responder(model, row.reply | row.entry.paper_reply)
    pieces = _Pieces(output_path(folder, run).with_name(f".{run.name}-{plan_key(row)}"), limit)

    def sample(cases: Sequence[Dialogue]) -> list[list[str]]:
        return list(as_in_paper.sample(cases, Request(REPLIES[paper], seed)))

    def suggest(cases: Sequence[Dialogue]) -> list[list[str]]:
        return texts_of(list(usual.answer(cases, Request(REPLIES["default"], seed, always=True))))

    def likelihood() -> dict[str, object]:
        scored = score_references(usual, clean, seed, effort.likelihood_replies, effort.draws)
        return {
            "likelihood": summarise_likelihood(scored, model.system.code_count > 0, model.system.noise_size > 0),
            "nats": [-log_marginal(each.evidence).item() for each in scored],
        }

    output = RunOutput(
        plan=plan_key(row),
        summary=model.config.summary,
        parameters=sum(weight.numel() for weight in model.system.parameters()),
        raw=pieces.answers("raw", test, sample),
        suggestions=pieces.answers("suggestions", clean, suggest),
        **pieces.kept("likelihood", likelihood),
        answering_minutes=pieces.seconds / 60,
    )
    with replacing(output_path(folder, run)) as draft:
        draft.write_text(output.model_dump_json(), encoding="utf-8")
    shutil.rmtree(pieces.folder)


class _Pieces:
    """Parts of a run's output, each of which is computed once however often the command is stopped."""

    def __init__(self, folder: Path, limit: TimeLimit) -> None:
        self.folder, self.limit = folder, limit
        self.seconds = 0.0
        folder.mkdir(parents=True, exist_ok=True)

    def kept(self, name: str, compute: Callable[[], object]) -> Any:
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
        found = []
        for start in range(0, len(cases), _PIECE):
            found += self.kept(f"{name}-{start}", partial(answer, cases[start : start + _PIECE]))
        return found
