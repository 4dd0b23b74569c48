"""What the report shows of a finished model besides its answers. It is made from the model's folder alone."""

import json
import math
from collections.abc import Sequence
from itertools import islice, product
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch
from pydantic import BaseModel

from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.evaluation.cases import fixed_sample
from rejoinder.evaluation.diagnostics import diagnose
from rejoinder.experiments.circa import Question
from rejoinder.experiments.datasets import Dataset
from rejoinder.experiments.plan import Run
from rejoinder.experiments.theory import Thresholds, measure_thresholds
from rejoinder.exploration.distribution import LatentDistribution
from rejoinder.exploration.explorer import Latents
from rejoinder.model.latents.gaussian import Gaussian
from rejoinder.store import files
from rejoinder.store.folder import Model, load_model
from rejoinder.suggest.responder import Responder
from rejoinder.suggest.types import Request

# Training curves, from the log in a model's folder.

TERMS = ("reply", "kl", "contrastive")
_CHANCE = "contrastive_chance"  # among the batch's own replies
_MAX_POINTS = 60


class Curve(BaseModel):
    steps: list[float]
    nats: list[float]  # per token for `reply`, since the two splits' batches differ in length; otherwise per reply
    chance: float | None = None  # for the contrastive loss: that of guessing


Curves = dict[str, dict[str, Curve]]  # by the loss's term, then `train` or `valid`


def read_curves(model_folder: Path, hard_negatives: int) -> Curves:
    path = model_folder / files.RUN_FOLDER / files.LOG
    log = [json.loads(line) for line in path.read_bytes().splitlines()] if path.exists() else []
    curves: Curves = {}
    for term, split in product(TERMS, ("train", "valid")):
        if not (lines := [line for line in log if line["split"] == split and line.get(term) is not None]):
            continue
        points = [(line["step"], line[term] / (line["tokens_per_reply"] if term == "reply" else 1)) for line in lines]
        stretches = np.array_split(np.array(points), min(len(points), _MAX_POINTS))
        steps, nats = np.round([stretch.mean(0) for stretch in stretches], 3).T.tolist()
        curve = Curve(steps=steps, nats=nats)
        if term == "contrastive" and (chances := [line[_CHANCE] for line in lines if _CHANCE in line]):
            mined = hard_negatives if split == "train" else 0
            curve.chance = math.log(math.exp(fmean(chances)) + mined)
        curves.setdefault(term, {})[split] = curve
    return curves


K = 8  # replies to each labelled question
_POINTS, _LABELLED_POINTS = 400, 1000

Point = tuple[float, float]


class LatentMap(BaseModel):
    """Test replies on the first two principal components of their posterior means."""

    means: list[Point]
    shifts: list[Point]  # likewise of the posterior's mean less the prior's, which is what the reply adds
    codes: list[int]  # empty without codes
    labels: list[str]  # empty if the corpus has none
    asks: list[bool]  # whether the reply holds a question


class LabelStudy(BaseModel):
    """For each test question of a corpus with labelled answers."""

    replies: dict[str, list[list[str]]]  # K, by what varies: `codes` under one z, `z`, `beams` or `samples`
    redrawn: list[list[str]] = []  # the same codes under a second z
    winners: list[list[int]] = []  # the code that explains each human answer best
    thresholds: Thresholds | None = None


class Study(BaseModel):
    curves: Curves
    warnings: list[str]
    latent_map: LatentMap | None = None
    labels: LabelStudy | None = None


class _Answer(NamedTuple):
    case: Dialogue
    text: str
    posterior: LatentDistribution
    label: str = ""


def study_run(run: Run, dataset: Dataset, folder: Path) -> Study:
    model, contexts = load_model(run.model_folder(folder)), run.row.effort.contexts
    recipe, cases = model.config.recipe, dataset.cases("clean", contexts)
    diagnosis = diagnose(model, model.system, cases, run.seed)
    study = Study(
        curves=read_curves(run.model_folder(folder), recipe.loss.hard_negatives),
        warnings=list(diagnosis.warnings) if diagnosis else [],
    )
    questions = dataset.test_questions(contexts)
    if not (recipe.latent.codes or recipe.latent.gaussian):
        study.labels = _without_latents(Responder(model, run.row.reply), cases, run.seed) if questions else None
        return study
    latents = Latents(model)
    if questions:
        posteriors = _posteriors(latents, questions)
        study.labels = _with_latents(model, latents, cases, posteriors, run.seed)
        answers = [
            _Answer(case, text, posterior, label)
            for case, question, own in zip(cases, questions, posteriors, strict=True)
            for text, label, posterior in zip(question.answers, question.labels, own, strict=True)
        ]
        study.latent_map = _latent_map(latents, fixed_sample(answers, _LABELLED_POINTS)) if latents.z_size else None
    elif latents.z_size and run.seed == 0:
        cases = fixed_sample(cases, _POINTS)
        texts = [case.references[0] for case in cases]
        study.latent_map = _latent_map(latents, list(map(_Answer, cases, texts, latents.posterior_many(cases, texts))))
    return study


def _latent_map(latents: Latents, answers: Sequence[_Answer]) -> LatentMap | None:
    if min(len(answers), latents.z_size) < 2:
        return None
    means = np.array([answer.posterior.centre for answer in answers])
    priors = np.array([prior.centre for prior in latents.prior_many([answer.case for answer in answers])])
    return LatentMap(
        means=_projected(means),
        shifts=_projected(means - priors),
        codes=[answer.posterior.code for answer in answers] if latents.code_count else [],
        labels=[answer.label for answer in answers if answer.label],
        asks=["?" in answer.text for answer in answers],
    )


def _projected(vectors: np.ndarray) -> list[Point]:
    centred = vectors.astype(float) - vectors.mean(0)
    components = np.linalg.svd(centred, full_matrices=False).Vh[:2]
    return [(float(f"{x:.3g}"), float(f"{y:.3g}")) for x, y in centred @ components.T]


def _posteriors(latents: Latents, questions: Sequence[Question]) -> list[list[LatentDistribution]]:
    asked = [question.text for question in questions for _ in question.answers]
    found = iter(latents.posterior_many(asked, [answer for question in questions for answer in question.answers]))
    return [list(islice(found, len(question.answers))) for question in questions]


def _without_latents(responder: Responder, cases: Sequence[Dialogue], seed: int) -> LabelStudy:
    methods = {"beams": "beams", "samples": "sampling"}
    return LabelStudy(
        replies={name: list(responder.sample(cases, Request(K, seed, method))) for name, method in methods.items()}
    )


def _with_latents(
    model: Model, latents: Latents, cases: Sequence[Dialogue], posteriors: list[list[LatentDistribution]], seed: int
) -> LabelStudy:
    priors = latents.prior_many(cases)
    count = min(latents.code_count or K, K)
    seeds = np.random.default_rng(seed).integers(2**32, size=len(cases)).tolist()

    def decoded(codes: np.ndarray | None, z: np.ndarray | None) -> list[list[str]]:
        texts = latents.decode_many([case for case in cases for _ in range(count)], codes, z)
        return [texts[start : start + count] for start in range(0, len(texts), count)]

    # [questions, draws, z]
    draws = (
        np.array([prior.sample(K, own) for prior, own in zip(priors, seeds, strict=True)]) if latents.z_size else None
    )
    if latents.code_count:
        codes = np.concatenate([(-prior.codes).argsort(kind="stable")[:count] for prior in priors])
        study = LabelStudy(
            replies={"codes": decoded(codes, None if draws is None else draws[:, 0].repeat(count, axis=0))},
            redrawn=[] if draws is None else decoded(codes, draws[:, 1].repeat(count, axis=0)),
            winners=[[posterior.code for posterior in own] for own in posteriors],
        )
    else:
        assert draws is not None
        study = LabelStudy(replies={"z": decoded(None, draws.reshape(-1, latents.z_size))})
    if latents.is_gaussian:
        summary = model.config.summary
        study.thresholds = measure_thresholds(
            [_gaussians(own) for own in posteriors],
            [_gaussians([prior]) for prior in priors],
            batch_size=round(summary.replies * summary.epochs / summary.steps),
            assumed_replies=model.config.recipe.loss.relaxed_kl_replies or K,
        )
    return study


def _gaussians(distributions: Sequence[LatentDistribution]) -> Gaussian:
    means = torch.tensor(np.array([each.mean for each in distributions]))
    return Gaussian(means, 2 * torch.tensor(np.array([each.std for each in distributions])).log())
