"""Figure 3 of Sun et al.: how far apart a CVAE's posteriors move when it only has to reconstruct."""

import json
import random
from pathlib import Path

import torch
from rich.console import Console

from rejoinder.dialogues.tokenizer import TurnTokenizer
from rejoinder.experiments.datasets import Dataset
from rejoinder.experiments.plan import Settings
from rejoinder.model.base import Losses, Trainable
from rejoinder.model.batch import Batch
from rejoinder.model.constants import NO_CODE
from rejoinder.model.systems.chvt import Seq2SeqSystem
from rejoinder.model.systems.gvt import GvtSystem
from rejoinder.recipes.building import build_system
from rejoinder.recipes.loading import load_recipe, with_overrides
from rejoinder.recipes.networks import scratch_networks
from rejoinder.store import files
from rejoinder.training.batches import Batches
from rejoinder.training.examples import make_examples
from rejoinder.training.trainer import VALIDATIONS, run_stage

Distances = dict[str, dict[str, list[float]]]  # for each way of making z, each figure after each epoch

_WAYS = {"per token": "chvt", "[CLS]": "gvt"}
_RECONSTRUCT_ONLY = {"latent.codes": 0, "loss.kl": 0, "loss.bag_of_words": 0}
_FIGURES = ("mean_distance", "variance_distance", "negative_means")


class _Watched(Trainable):
    """In place of validating, it measures the posteriors of all its training pairs."""

    def __init__(self, system: Seq2SeqSystem | GvtSystem, pairs: Batches) -> None:
        super().__init__()
        self.system, self.pairs = system, pairs

    def forward(self, batch: Batch) -> Losses:
        if self.training:
            return self.system(batch)
        everything = self.pairs.sample(self.pairs.per_epoch * self.pairs.batch_tokens, self.device)
        means, log_variances = map(torch.cat, zip(*map(self.system.infer, everything), strict=True))
        distances = (torch.pdist(values, p=1).mean() / values.shape[1] for values in (means, log_variances.exp()))
        figures = (*distances, (means < 0).float().mean())
        return Losses({name: value.expand(len(batch.rows)) for name, value in zip(_FIGURES, figures, strict=True)})


def posterior_distances(dataset: Dataset, settings: Settings, count: int, folder: Path, console: Console) -> Distances:
    """Distances are the mean absolute difference per dimension, over all pairs of posteriors."""
    dialogues = random.Random(0).sample(dataset.train, min(count, len(dataset.train)))
    curves = {}
    for way, name in _WAYS.items():
        recipe = load_recipe(name, settings | _RECONSTRUCT_ONLY)
        tokenizer = TurnTokenizer.learn((turn.text for d in dialogues for turn in d.turns), recipe.backbone.vocabulary)
        examples = list(make_examples(dialogues, tokenizer, recipe.backbone))
        codes, size = torch.full((len(examples),), NO_CODE), recipe.training.batch_tokens
        pairs, one = Batches(examples, codes, size, seed=0), Batches(examples[:1], codes, size, seed=0)
        torch.manual_seed(0)
        system = build_system(recipe, scratch_networks(recipe, tokenizer), tokenizer)
        assert isinstance(system, Seq2SeqSystem | GvtSystem)
        an_epoch_each = with_overrides(recipe, {"training.steps": VALIDATIONS * pairs.per_epoch})
        run_stage(_Watched(system, pairs), an_epoch_each, pairs, one, folder / name, console)
        log = map(json.loads, (folder / name / files.LOG).read_text("utf-8").splitlines())
        epochs = [line for line in log if line["split"] == "valid"]
        curves[way] = {figure: [line[figure] for line in epochs] for figure in _FIGURES}
    return curves
