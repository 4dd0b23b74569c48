"""Training one run of a row, and keeping what it says. Scoring comes later, and needs no model."""

import time
from pathlib import Path

from pydantic import BaseModel, ValidationError

from rejoinder.corpus.dialogue import Dialogue
from rejoinder.corpus.readers import read_dialogues
from rejoinder.evaluation.cases import make_cases
from rejoinder.evaluation.likelihood import Likelihood, log_marginal, score_references, summarise_likelihood
from rejoinder.evaluation.protocols.scorer import REPLIES
from rejoinder.experiments.datasets import Dataset
from rejoinder.experiments.plan import Row, Run, key_of
from rejoinder.recipes.loading import load_recipe
from rejoinder.store.config import TrainingSummary, is_finished
from rejoinder.store.files import replacing
from rejoinder.store.folder import load_model
from rejoinder.store.run_record import read_run_record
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
    return make_cases(read_dialogues([dataset.path(split)]), dataset.repliers, count)


def output_path(folder: Path, run: Run) -> Path:
    return folder / "answers" / f"{run.name}.json"


def read_output(folder: Path, run: Run) -> RunOutput | None:
    try:
        output = RunOutput.model_validate_json(output_path(folder, run).read_bytes())
    except (FileNotFoundError, ValidationError):
        return None
    return output if output.plan == _plan_of(run.row) else None


def _plan_of(row: Row) -> str:
    reply = load_recipe(row.recipe, row.settings | row.entry.reply).reply.model_dump(exclude_defaults=True)
    return key_of(row.training_key, reply, row.entry.paper_reply, row.effort.model_dump())


def train_run(run: Run, dataset: Dataset, folder: Path, quiet: bool) -> None:
    model_folder = run.model_folder(folder)
    if (record := read_run_record(model_folder)) and is_finished(model_folder, record.name):
        return
    train(
        dataset.path("train"),
        model_folder,
        valid=dataset.path("valid"),
        recipe=run.row.recipe,
        reply_as=dataset.repliers,
        seed=run.seed,
        settings=run.row.settings,
        quiet=quiet,
        matchers=folder / "matchers",
    )


def answer_run(paper: str, run: Run, dataset: Dataset, folder: Path) -> None:
    row, seed, effort = run.row, run.seed, run.row.effort
    began, model = time.monotonic(), load_model(run.model_folder(folder))
    test, clean = (cases_of(dataset, split, effort.contexts) for split in ("test", "clean"))
    usual, as_in_paper = Responder(model, row.reply), Responder(model, row.reply | row.entry.paper_reply)
    raw = list(as_in_paper.sample(test, Request(REPLIES[paper], seed)))
    suggested = list(usual.answer(clean, Request(REPLIES["default"], seed, always=True)))
    scored = score_references(usual, clean, seed, effort.likelihood_replies, effort.draws)
    output = RunOutput(
        plan=_plan_of(row),
        summary=model.config.summary,
        parameters=sum(weight.numel() for weight in model.system.parameters()),
        answering_minutes=(time.monotonic() - began) / 60,
        raw=raw,
        suggestions=texts_of(suggested),
        likelihood=summarise_likelihood(scored, model.system.code_count > 0, model.system.noise_size > 0),
        nats=[-log_marginal(each.evidence).item() for each in scored],
    )
    output_path(folder, run).parent.mkdir(exist_ok=True)
    with replacing(output_path(folder, run)) as draft:
        draft.write_text(output.model_dump_json(), encoding="utf-8")
