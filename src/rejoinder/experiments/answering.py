"""Training one run of a row, and keeping what it says. Scoring comes later, and needs no model."""

import time
from pathlib import Path

from pydantic import BaseModel, ValidationError

from rejoinder.corpus.dialogue import Dialogue
from rejoinder.corpus.readers import read_dialogues
from rejoinder.evaluation.cases import make_cases
from rejoinder.evaluation.likelihood import Likelihood, log_marginal, score_references, summarise_likelihood
from rejoinder.evaluation.protocols.scorer import REPLIES
from rejoinder.experiments.datasets import REPLIERS, Dataset
from rejoinder.experiments.plan import Row, key_of
from rejoinder.store.config import TrainingSummary
from rejoinder.store.files import replacing
from rejoinder.store.folder import load_model
from rejoinder.suggest.answers import Request, texts_of
from rejoinder.suggest.responder import Responder
from rejoinder.training.run import train


class RunOutput(BaseModel):
    plan: str
    summary: TrainingSummary
    parameters: int
    answering_minutes: float
    raw: list[list[str]]  # under the paper's protocol, for the test cases
    suggestions: list[list[str]]  # under the default protocol, for the clean ones
    likelihood: Likelihood  # of the clean ones
    nats: list[float]  # for each reply that the likelihood covers


def cases_of(dataset: Dataset, split: str, count: int) -> list[Dialogue]:
    return make_cases(read_dialogues([dataset.path(split)]), REPLIERS, count)


def output_path(folder: Path, row: Row, seed: int) -> Path:
    return folder / "answers" / f"{row.name}-seed{seed}.json"


def read_output(folder: Path, row: Row, seed: int) -> RunOutput | None:
    try:
        output = RunOutput.model_validate_json(output_path(folder, row, seed).read_bytes())
    except (FileNotFoundError, ValidationError):
        return None
    return output if output.plan == _plan_of(row) else None


def _plan_of(row: Row) -> str:
    return key_of(row.training_key, row.entry.reply, row.entry.paper_reply, row.effort.model_dump())


def train_and_answer(paper: str, row: Row, seed: int, dataset: Dataset, folder: Path, quiet: bool) -> None:
    model_folder, effort = folder / "models" / f"{row.run}-seed{seed}-{row.training_key}", row.effort
    summary = train(
        dataset.path("train"),
        model_folder,
        valid=dataset.path("valid"),
        recipe=row.recipe,
        reply_as=REPLIERS,
        seed=seed,
        settings=row.settings,
        quiet=quiet,
        matchers=folder / "matchers",
    )
    began, model = time.monotonic(), load_model(model_folder)
    test, clean = (cases_of(dataset, split, effort.contexts) for split in ("test", "clean"))
    usual, as_in_paper = Responder(model, row.entry.reply), Responder(model, row.entry.reply | row.entry.paper_reply)
    raw = list(as_in_paper.sample(test, Request(REPLIES[paper], seed)))
    suggested = list(usual.answer(clean, Request(REPLIES["default"], seed, always=True)))
    scored = score_references(usual, clean, seed, effort.likelihood_replies, effort.draws)
    output = RunOutput(
        plan=_plan_of(row),
        summary=summary,
        parameters=sum(weight.numel() for weight in model.system.parameters()),
        answering_minutes=(time.monotonic() - began) / 60,
        raw=raw,
        suggestions=texts_of(suggested),
        likelihood=summarise_likelihood(scored, model.system.code_count > 0, model.system.noise_size > 0),
        nats=[-log_marginal(each.evidence).item() for each in scored],
    )
    with replacing(output_path(folder, row, seed)) as draft:
        draft.write_text(output.model_dump_json(), encoding="utf-8")
