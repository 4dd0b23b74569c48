"""`train-judge`: first telling true next turns from random ones, then people's ratings."""

import hashlib
import json
import random
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict, Field
from rich.console import Console
from scipy import stats
from transformers import AutoModelForSequenceClassification

from rejoinder.dialogues.dialogue import Dialogue
from rejoinder.dialogues.speakers import EVERYONE
from rejoinder.errors import RejoinderError
from rejoinder.evaluation.judges.roberta import CARD, Agreement, JudgeCard, RobertaJudge
from rejoinder.evaluation.metrics import Estimate
from rejoinder.model.base import Losses, Trainable
from rejoinder.model.batch import Batch
from rejoinder.readers.corpus import load_corpus
from rejoinder.readers.records import json_records
from rejoinder.readers.text import read_text
from rejoinder.recipes.settings import Recipe, TrainingSettings
from rejoinder.store import files
from rejoinder.store.config import LOCAL_BASE
from rejoinder.store.hub import load_pretrained
from rejoinder.text.words import words
from rejoinder.training.adapters import freeze_lower
from rejoinder.training.batches import Batches
from rejoinder.training.trainer import run_stage

_FIRST_SHARE = 0.6  # of the minutes
_MAX_PAIRS = 50_000  # in the first stage
_BATCH_TOKENS = 640
_MIN_CONTEXTS = 10
_RESAMPLES = 1000


class Rated(NamedTuple):
    """A reply that people rated from 1 to 5."""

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


class JudgeSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    base: str = "FacebookAI/roberta-base"
    minutes: float = Field(default=30.0, gt=0)
    steps: int = Field(default=0, ge=0)  # if set, each stage is this long whatever the clock says
    turns: int = Field(default=5, ge=1, le=10)
    frozen_share: float = Field(default=0.5, ge=0, lt=1)
    learning_rate: float = Field(default=5e-5, gt=0)
    seed: int = 0


class _Regression(Trainable):
    def __init__(self, judge: RobertaJudge, train: Sequence[Rated], valid: Sequence[Rated]) -> None:
        super().__init__()
        self.network, self.judge = judge.network, judge
        self.ratings = {True: torch.tensor([r.rating for r in train]), False: torch.tensor([r.rating for r in valid])}

    def forward(self, batch: Batch) -> Losses:
        targets = (self.ratings[self.training][batch.numbers.cpu()].to(self.device) - 1) / 4
        return Losses({"error": (self.judge.shares(batch.dialogues) - targets) ** 2})


def train_judge(
    data: Sequence[Path], ratings: Sequence[Path], out: Path, settings: JudgeSettings, console: Console
) -> JudgeCard:
    """Train a judge into `out`, or resume doing so. The card gives its agreement with held-out ratings."""
    corpus = load_corpus(data, (), [EVERYONE], settings.seed)
    rated = {path.name: _split(read_ratings(path), path) for path in ratings}
    identity = f"{corpus.digest()} {rated} {settings}"
    stages = out / files.RUN_FOLDER / f"judge-{hashlib.sha256(identity.encode()).hexdigest()[:12]}"
    if out.exists() and not stages.exists() and (not out.is_dir() or any(out.iterdir())):
        raise RejoinderError(
            f"{out} already holds something else, or a judge with other settings. Choose another --out."
        )
    torch.manual_seed(settings.seed)
    network, tokenizer = load_pretrained(AutoModelForSequenceClassification, settings.base, "base model", num_labels=1)
    if None in (tokenizer.cls_token_id, tokenizer.sep_token_id, tokenizer.pad_token_id):
        raise RejoinderError(f"{settings.base!r} cannot be a judge's base. It takes an encoder such as RoBERTa.")
    freeze_lower(network, settings.frozen_share)
    base = LOCAL_BASE + Path(settings.base).name if Path(settings.base).is_dir() else settings.base
    judge = RobertaJudge(network, tokenizer, JudgeCard(base=base, turns=settings.turns))

    rng = random.Random(settings.seed)
    next_turns = [_true_and_random(list(part), rng) for part in (corpus.train, corpus.valid)]
    by_people = [[pair for parts in rated.values() for pair in parts[part]] for part in range(2)]
    for name, pairs, share in (("next turns", next_turns, _FIRST_SHARE), ("ratings", by_people, 1 - _FIRST_SHARE)):
        console.print(f"Learning from {name}.")
        training = TrainingSettings(
            minutes=share * settings.minutes,
            steps=settings.steps,
            most_epochs=3,
            learning_rate=settings.learning_rate,
            batch_tokens=_BATCH_TOKENS,
            validation_tokens=4 * _BATCH_TOKENS,
            patience=0,
        )
        train, valid = (
            Batches.of_texts([judge.encode(pair.context, pair.reply) for pair in part], _BATCH_TOKENS, settings.seed)
            for part in pairs
        )
        folder = stages / name.replace(" ", "-")
        run_stage(_Regression(judge, *pairs), Recipe(name=name, training=training), train, valid, folder, console)

    card = judge.card.model_copy(update={"agreement": {name: agreement(judge, p[2]) for name, p in rated.items()}})
    network.save_pretrained(out)
    tokenizer.save_pretrained(out)
    with files.replacing(out / CARD) as draft:  # last, so that a folder with a card is whole
        draft.write_text(card.model_dump_json(indent=2), encoding="utf-8")
    return card


def _split(rated: Sequence[Rated], path: Path) -> tuple[list[Rated], list[Rated], list[Rated]]:
    """Seven, one and two tenths of the contexts, by their last turn, for training, validation and the final test."""
    keys = [crc32(" ".join(words(pair.context[-1])).encode()) for pair in rated]
    distinct = sorted(set(keys))
    tenths = {key: 10 * place // len(distinct) for place, key in enumerate(distinct)}
    if len(tenths) < _MIN_CONTEXTS:
        raise RejoinderError(f"{path}: a judge needs ratings for at least {_MIN_CONTEXTS} different contexts.")
    train, valid, test = (
        [pair for pair, key in zip(rated, keys, strict=True) if tenths[key] in part] for part in (range(7), [7], [8, 9])
    )
    return train, valid, test


def _true_and_random(dialogues: Sequence[Dialogue], rng: random.Random) -> list[Rated]:
    places = [(dialogue, index) for dialogue in dialogues for index in dialogue.reply_indices()]
    pairs = []
    for dialogue, index in rng.sample(places, min(len(places), _MAX_PAIRS // 2)):
        context, (other, place) = tuple(turn.text for turn in dialogue.turns[:index]), rng.choice(places)
        pairs += [Rated(context, dialogue.turns[index].text, 5), Rated(context, other.turns[place].text, 1)]
    return pairs


def agreement(judge: RobertaJudge, rated: Sequence[Rated]) -> Agreement:
    """The interval is from resampling contexts, since each has several rated replies."""
    ours = np.array(judge.rate([(pair.context, pair.reply) for pair in rated])["rating"])
    theirs, contexts = np.array([pair.rating for pair in rated]), np.array([pair.context[-1] for pair in rated])
    groups, rng = [np.flatnonzero(contexts == context) for context in np.unique(contexts)], np.random.default_rng(0)
    samples = (np.concatenate([groups[i] for i in rng.choice(len(groups), len(groups))]) for _ in range(_RESAMPLES))
    spread = np.nan_to_num([stats.spearmanr(ours[sample], theirs[sample]).statistic for sample in samples])
    spearman, pearson = np.nan_to_num([test(ours, theirs).statistic for test in (stats.spearmanr, stats.pearsonr)])
    interval = np.percentile(spread, [2.5, 97.5]).tolist()
    return Agreement(replies=len(rated), spearman=Estimate(float(spearman), *interval), pearson=pearson)
