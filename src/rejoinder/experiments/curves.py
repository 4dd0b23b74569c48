"""Training curves, from the log in a model's folder."""

import json
import math
from itertools import product
from pathlib import Path
from statistics import fmean

import numpy as np
from pydantic import BaseModel

from rejoinder.store import files

TERMS = ("reply", "kl", "contrastive")
_CHANCE = "contrastive_chance"  # among the batch's own replies
_MOST_POINTS = 60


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
        stretches = np.array_split(np.array(points), min(len(points), _MOST_POINTS))
        steps, nats = np.round([stretch.mean(0) for stretch in stretches], 3).T.tolist()
        curve = Curve(steps=steps, nats=nats)
        if term == "contrastive" and (chances := [line[_CHANCE] for line in lines if _CHANCE in line]):
            mined = hard_negatives if split == "train" else 0
            curve.chance = math.log(math.exp(fmean(chances)) + mined)
        curves.setdefault(term, {})[split] = curve
    return curves
