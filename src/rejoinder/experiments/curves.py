"""Training curves, from the log in a model's folder."""

import json
import math
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from pydantic import BaseModel

from rejoinder.store import files

_TERMS = ("reply", "kl", "contrastive")
_CHANCE = "contrastive_chance"  # the log's figure for guessing among the batch's own replies
_MAX_POINTS = 60


class Curve(BaseModel):
    steps: list[float]
    nats: list[float]  # per token for `reply`, since the two splits' batches differ in length; otherwise per reply
    chance: float | None = None  # the contrastive loss of guessing


Curves = dict[str, dict[str, Curve]]  # by the loss's term, then `train` or `valid`


def read_log(run_folder: Path) -> list[dict[str, Any]]:
    """The lines of a trainer's log, or none if there is no log."""
    path = run_folder / files.LOG
    return [json.loads(line) for line in path.read_bytes().splitlines()] if path.exists() else []


def read_curves(model_folder: Path, hard_negatives: int) -> Curves:
    """Chance in training counts the `hard_negatives` that were mined for each reply."""
    log = read_log(model_folder / files.RUN_FOLDER)
    curves: Curves = {}
    for term, split in product(_TERMS, ("train", "valid")):
        lines = [line for line in log if line["split"] == split and line.get(term) is not None]
        if not lines:
            continue
        curve = _curve(lines, term)
        chances = [line[_CHANCE] for line in lines if _CHANCE in line]
        if term == "contrastive" and chances:
            mined = hard_negatives if split == "train" else 0
            curve.chance = math.log(math.exp(fmean(chances)) + mined)
        curves.setdefault(term, {})[split] = curve
    return curves


def _curve(lines: Sequence[dict[str, Any]], term: str) -> Curve:
    """Neighbouring lines of a long log are averaged."""
    points = []
    for line in lines:
        nats = line[term] / line["tokens_per_reply"] if term == "reply" else line[term]
        points.append((line["step"], nats))
    stretches = np.array_split(np.array(points), min(len(points), _MAX_POINTS))
    means = np.round([stretch.mean(0) for stretch in stretches], 3)
    return Curve(steps=means[:, 0].tolist(), nats=means[:, 1].tolist())
