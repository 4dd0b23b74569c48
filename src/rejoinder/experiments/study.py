"""What the report shows of a finished model besides its answers. It is made from the model's folder alone."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from pydantic import BaseModel

from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.evaluation.cases import fixed_sample
from rejoinder.evaluation.diagnostics import diagnose
from rejoinder.experiments.circa import CircaQuestion
from rejoinder.experiments.curves import Curves, read_curves
from rejoinder.experiments.datasets import Dataset
from rejoinder.experiments.plan import PlannedRun
from rejoinder.experiments.theory import Thresholds, measure_thresholds
from rejoinder.exploration.distribution import LatentDistribution
from rejoinder.exploration.explorer import Latents
from rejoinder.model.latents.gaussian import Gaussian
from rejoinder.store.folder import Model, load_model
from rejoinder.suggest.responder import Responder
from rejoinder.suggest.types import Request

REPLIES_PER_QUESTION = 8  # on a corpus with labelled answers

_MAP_POINTS = 400
_MAP_POINTS_IF_LABELLED = 1000

Point = tuple[float, float]


class LatentMap(BaseModel):
    """Test replies on the first two principal components of their posterior means."""

    means: list[Point]
    shifts: list[Point]  # likewise of the posterior's mean less the prior's, which is what the reply adds
    codes: list[int]  # empty without codes
    labels: list[str]  # empty if the corpus has none
    asks: list[bool]  # whether the reply holds a question


class LabelStudy(BaseModel):
    """What a model makes of a corpus with labelled answers. Each list has an entry for each test question."""

    replies: dict[str, list[list[str]]]  # by what varies: `codes` under one z, `z`, `beams` or `samples`
    redrawn: list[list[str]] = []  # the same codes under a second z
    winners: list[list[int]] = []  # the code that explains each human answer best
    thresholds: Thresholds | None = None


class Study(BaseModel):
    curves: Curves
    warnings: list[str]
    latent_map: LatentMap | None = None
    labels: LabelStudy | None = None


class _EncodedReply(NamedTuple):
    case: Dialogue
    text: str
    posterior: LatentDistribution
    label: str = ""


def study_run(run: PlannedRun, dataset: Dataset, folder: Path) -> Study:
    model = load_model(run.model_folder(folder))
    recipe = model.config.recipe
    cases = dataset.cases("clean", run.row.effort.contexts)
    questions = dataset.test_questions(run.row.effort.contexts)
    diagnosis = diagnose(model, model.system, cases, run.seed)
    study = Study(
        curves=read_curves(run.model_folder(folder), recipe.loss.hard_negatives),
        warnings=list(diagnosis.warnings) if diagnosis else [],
    )
    if not (recipe.latent.codes or recipe.latent.gaussian):
        if questions:
            study.labels = _label_study_without_latents(Responder(model, run.row.reply), cases, run.seed)
        return study

    latents = Latents(model)
    if questions:
        posteriors = _answer_posteriors(latents, questions)
        study.labels = _label_study(model, latents, cases, posteriors, run.seed)
        replies = [
            _EncodedReply(case, text, posterior, label)
            for case, question, of_question in zip(cases, questions, posteriors, strict=True)
            for text, label, posterior in zip(question.answers, question.labels, of_question, strict=True)
        ]
        study.latent_map = _latent_map(latents, fixed_sample(replies, _MAP_POINTS_IF_LABELLED))
    elif latents.z_size and run.seed == 0:
        study.latent_map = _latent_map(latents, _encode_references(latents, fixed_sample(cases, _MAP_POINTS)))
    return study


def _encode_references(latents: Latents, cases: Sequence[Dialogue]) -> list[_EncodedReply]:
    texts = [case.references[0] for case in cases]
    posteriors = latents.posterior_many(cases, texts)
    return [_EncodedReply(*fields) for fields in zip(cases, texts, posteriors, strict=True)]


def _answer_posteriors(latents: Latents, questions: Sequence[CircaQuestion]) -> list[list[LatentDistribution]]:
    """For each question, the posterior of each of its answers."""
    contexts = [question.text for question in questions for _ in question.answers]
    answers = [answer for question in questions for answer in question.answers]
    posteriors = iter(latents.posterior_many(contexts, answers))
    return [list(islice(posteriors, len(question.answers))) for question in questions]


def _latent_map(latents: Latents, replies: Sequence[_EncodedReply]) -> LatentMap | None:
    """A map takes at least two replies and two dimensions of z."""
    if len(replies) < 2 or latents.z_size < 2:
        return None
    means = np.array([reply.posterior.centre for reply in replies])
    prior_means = np.array([prior.centre for prior in latents.prior_many([reply.case for reply in replies])])
    return LatentMap(
        means=_principal_components(means),
        shifts=_principal_components(means - prior_means),
        codes=[reply.posterior.code for reply in replies] if latents.code_count else [],
        labels=[reply.label for reply in replies if reply.label],
        asks=["?" in reply.text for reply in replies],
    )


def _principal_components(vectors: np.ndarray) -> list[Point]:
    """The first two of each vector, to three significant digits."""
    centred = vectors.astype(float) - vectors.mean(0)
    components = np.linalg.svd(centred, full_matrices=False).Vh[:2]
    return [(float(f"{x:.3g}"), float(f"{y:.3g}")) for x, y in centred @ components.T]


def _label_study_without_latents(responder: Responder, cases: Sequence[Dialogue], seed: int) -> LabelStudy:
    def replies(method: str) -> list[list[str]]:
        return list(responder.sample(cases, Request(REPLIES_PER_QUESTION, seed, method)))

    return LabelStudy(replies={"beams": replies("beams"), "samples": replies("sampling")})


def _label_study(
    model: Model, latents: Latents, cases: Sequence[Dialogue], posteriors: list[list[LatentDistribution]], seed: int
) -> LabelStudy:
    priors = latents.prior_many(cases)
    count = min(latents.code_count, REPLIES_PER_QUESTION) if latents.code_count else REPLIES_PER_QUESTION
    draws = _prior_draws(priors, seed) if latents.z_size else None

    def decode(codes: np.ndarray | None, z: np.ndarray | None) -> list[list[str]]:
        texts = latents.decode_many([case for case in cases for _ in range(count)], codes, z)
        return [texts[start : start + count] for start in range(0, len(texts), count)]

    if latents.code_count:
        top_codes = np.concatenate([(-prior.codes).argsort(kind="stable")[:count] for prior in priors])
        first_z = None if draws is None else draws[:, 0].repeat(count, axis=0)
        study = LabelStudy(
            replies={"codes": decode(top_codes, first_z)},
            winners=[[posterior.code for posterior in of_question] for of_question in posteriors],
        )
        if draws is not None:
            study.redrawn = decode(top_codes, draws[:, 1].repeat(count, axis=0))
    else:
        assert draws is not None
        study = LabelStudy(replies={"z": decode(None, draws.reshape(-1, latents.z_size))})
    if latents.is_gaussian:
        summary = model.config.summary
        study.thresholds = measure_thresholds(
            [_as_gaussian(of_question) for of_question in posteriors],
            [_as_gaussian([prior]) for prior in priors],
            batch_size=round(summary.replies * summary.epochs / summary.steps),
            assumed_replies=model.config.recipe.loss.relaxed_kl_replies or REPLIES_PER_QUESTION,
        )
    return study


def _prior_draws(priors: Sequence[LatentDistribution], seed: int) -> np.ndarray:
    """The result is [questions, draws, z]."""
    seeds = np.random.default_rng(seed).integers(2**32, size=len(priors)).tolist()
    return np.array([prior.sample(REPLIES_PER_QUESTION, own) for prior, own in zip(priors, seeds, strict=True)])


def _as_gaussian(distributions: Sequence[LatentDistribution]) -> Gaussian:
    means = torch.tensor(np.array([distribution.mean for distribution in distributions]))
    deviations = torch.tensor(np.array([distribution.std for distribution in distributions]))
    return Gaussian(means, 2 * deviations.log())
