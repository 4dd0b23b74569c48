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
from rejoinder.evaluation.bootstrap import Measure
from rejoinder.evaluation.judges import Judge
from rejoinder.evaluation.judges.roberta import CARD_FILE, Agreement, JudgeCard, RobertaJudge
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

_NEXT_TURNS_SHARE = 0.6  # of the minutes
_MAX_PAIRS = 50_000  # in the first stage
_BATCH_TOKENS = 640
_MIN_CONTEXTS = 10


class Rated(NamedTuple):
    """A reply that people rated from 1 to 5."""

    context: tuple[str, ...]
    reply: str
    rating: float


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
        self.network = judge.network
        self.judge = judge
        self.train_ratings = torch.tensor([pair.rating for pair in train])
        self.valid_ratings = torch.tensor([pair.rating for pair in valid])

    def forward(self, batch: Batch) -> Losses:
        ratings = self.train_ratings if self.training else self.valid_ratings
        targets = (ratings[batch.numbers.cpu()].to(self.device) - 1) / 4
        return Losses({"error": (self.judge.unit_ratings(batch.dialogues) - targets) ** 2})


def train_judge(
    data: Sequence[Path], ratings: Sequence[Path], out: Path, settings: JudgeSettings, console: Console
) -> JudgeCard:
    """Train a judge into `out`, or resume doing so. The card gives its agreement with held-out ratings."""
    corpus = load_corpus(data, (), [EVERYONE], settings.seed)
    rated = {path.name: _split_ratings(read_ratings(path), path) for path in ratings}
    identity = f"{corpus.digest()} {rated} {settings}"
    stages_folder = out / files.RUN_FOLDER / f"judge-{hashlib.sha256(identity.encode()).hexdigest()[:12]}"
    if out.exists() and not stages_folder.exists() and (not out.is_dir() or any(out.iterdir())):
        raise RejoinderError(
            f"{out} already holds something else, or a judge with other settings. Choose another --out."
        )
    judge = _untrained_judge(settings)

    def learn(name: str, train: Sequence[Rated], valid: Sequence[Rated], share_of_minutes: float) -> None:
        console.print(f"Learning from {name}.")
        training = TrainingSettings(
            minutes=share_of_minutes * settings.minutes,
            steps=settings.steps,
            most_epochs=3,
            learning_rate=settings.learning_rate,
            batch_tokens=_BATCH_TOKENS,
            validation_tokens=4 * _BATCH_TOKENS,
            patience=0,
        )
        run_stage(
            _Regression(judge, train, valid),
            Recipe(name=name, training=training),
            _batches(judge, train, settings.seed),
            _batches(judge, valid, settings.seed),
            stages_folder / name.replace(" ", "-"),
            console,
        )

    rng = random.Random(settings.seed)
    train_turns = _true_and_random(list(corpus.train), rng)
    valid_turns = _true_and_random(list(corpus.valid), rng)
    learn("next turns", train_turns, valid_turns, _NEXT_TURNS_SHARE)
    train_ratings = [pair for train, _, _ in rated.values() for pair in train]
    valid_ratings = [pair for _, valid, _ in rated.values() for pair in valid]
    learn("ratings", train_ratings, valid_ratings, 1 - _NEXT_TURNS_SHARE)

    agreements = {name: agreement(judge, test) for name, (_, _, test) in rated.items()}
    card = judge.card.model_copy(update={"agreement": agreements})
    judge.network.save_pretrained(out)
    judge.tokenizer.save_pretrained(out)
    with files.replacing(out / CARD_FILE) as draft:  # last, so that a folder with a card is whole
        draft.write_text(card.model_dump_json(indent=2), encoding="utf-8")
    return card


def _untrained_judge(settings: JudgeSettings) -> RobertaJudge:
    torch.manual_seed(settings.seed)
    network, tokenizer = load_pretrained(AutoModelForSequenceClassification, settings.base, "base model", num_labels=1)
    if None in (tokenizer.cls_token_id, tokenizer.sep_token_id, tokenizer.pad_token_id):
        raise RejoinderError(f"{settings.base!r} cannot be a judge's base. It takes an encoder such as RoBERTa.")
    freeze_lower(network, settings.frozen_share)
    base = LOCAL_BASE + Path(settings.base).name if Path(settings.base).is_dir() else settings.base
    return RobertaJudge(network, tokenizer, JudgeCard(base=base, turns=settings.turns))


def _batches(judge: RobertaJudge, rated: Sequence[Rated], seed: int) -> Batches:
    return Batches.of_texts([judge.encode(pair.context, pair.reply) for pair in rated], _BATCH_TOKENS, seed)


def read_ratings(path: Path) -> list[Rated]:
    """Read JSON Lines of `{"context": [...], "response", "overall"}`, or GRADE's array of judgements."""
    return [_parse_rating(record, place) for place, record in json_records(read_text(path), path)]


def _parse_rating(record: Any, place: str) -> Rated:
    try:
        if "HumanScores" in record:
            context = record["Context"].split("|||")
            reply = record["Response"]
            rating = fmean(json.loads(record["HumanScores"]))
        else:
            context = record["context"]
            reply = record["response"]
            rating = float(record["overall"])
        turns = (context,) if isinstance(context, str) else tuple(context)
        if all(isinstance(text, str) for text in (*turns, reply)) and turns and 1 <= rating <= 5:
            return Rated(turns, reply, rating)
    except (KeyError, TypeError, ValueError, AttributeError):
        pass
    raise RejoinderError(f'{place}: expected {{"context": [...], "response": ..., "overall": a rating from 1 to 5}}.')


def _split_ratings(rated: Sequence[Rated], path: Path) -> tuple[list[Rated], list[Rated], list[Rated]]:
    """Seven, one and two tenths of the contexts, by their last turn, for training, validation and the final test."""
    keys = [crc32(" ".join(words(pair.context[-1])).encode()) for pair in rated]
    distinct = sorted(set(keys))
    if len(distinct) < _MIN_CONTEXTS:
        raise RejoinderError(f"{path}: a judge needs ratings for at least {_MIN_CONTEXTS} different contexts.")
    tenth_of = {key: 10 * rank // len(distinct) for rank, key in enumerate(distinct)}

    def in_tenths(start: int, stop: int) -> list[Rated]:
        return [pair for pair, key in zip(rated, keys, strict=True) if start <= tenth_of[key] < stop]

    return in_tenths(0, 7), in_tenths(7, 8), in_tenths(8, 10)


def _true_and_random(dialogues: Sequence[Dialogue], rng: random.Random) -> list[Rated]:
    """Contexts with their true next turn, rated 5, and with a random one, rated 1."""
    places = [(dialogue, index) for dialogue in dialogues for index in dialogue.reply_indices()]
    pairs = []
    for dialogue, index in rng.sample(places, min(len(places), _MAX_PAIRS // 2)):
        context = tuple(turn.text for turn in dialogue.turns[:index])
        other_dialogue, other_index = rng.choice(places)
        pairs.append(Rated(context, dialogue.turns[index].text, 5))
        pairs.append(Rated(context, other_dialogue.turns[other_index].text, 1))
    return pairs


def agreement(judge: Judge, rated: Sequence[Rated]) -> Agreement:
    """The interval comes from resampling contexts, since each has several rated replies.

    A correlation with ratings that are all the same counts as 0.
    """
    by_judge = np.array(judge.rate([(pair.context, pair.reply) for pair in rated])["rating"])
    by_people = np.array([pair.rating for pair in rated])

    def spearman(draws: np.ndarray) -> np.ndarray:
        samples = (np.repeat(np.arange(len(rated)), counts) for counts in draws.astype(int))
        return np.nan_to_num([stats.spearmanr(by_judge[sample], by_people[sample]).statistic for sample in samples])

    return Agreement(
        replies=len(rated),
        spearman=Measure(spearman, len(rated)).clustered([pair.context[-1] for pair in rated]).estimate(),
        pearson=np.nan_to_num(stats.pearsonr(by_judge, by_people).statistic),
    )
