"""Figure 3 of Sun et al.: how far apart a CVAE's posteriors move when it only has to reconstruct."""

import random
from pathlib import Path

import torch
from rich.console import Console

from rejoinder.dialogues.tokenizer import TurnTokenizer
from rejoinder.experiments.curves import read_log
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
from rejoinder.training.batches import Batches
from rejoinder.training.examples import make_examples
from rejoinder.training.trainer import VALIDATIONS, run_stage

Distances = dict[str, dict[str, list[float]]]  # for each way of making z, each figure after each epoch

_RECIPES = {"per token": "chvt", "[CLS]": "gvt"}  # for each way of making z
_RECONSTRUCT_ONLY = {"latent.codes": 0, "loss.kl": 0, "loss.bag_of_words": 0}
_FIGURES = ("mean_distance", "variance_distance", "negative_means")


class _DistanceProbe(Trainable):
    """Trains a system as usual, and in place of validating it measures the posteriors of all its training pairs."""

    def __init__(self, system: Seq2SeqSystem | GvtSystem, pairs: Batches) -> None:
        super().__init__()
        self.system = system
        self.pairs = pairs

    def forward(self, batch: Batch) -> Losses:
        if self.training:
            return self.system(batch)
        batches = self.pairs.sample(self.pairs.per_epoch * self.pairs.batch_tokens, self.device)
        means, log_variances = map(torch.cat, zip(*map(self.system.infer, batches), strict=True))
        values = (_mean_distance(means), _mean_distance(log_variances.exp()), (means < 0).float().mean())
        return Losses({name: value.expand(len(batch.rows)) for name, value in zip(_FIGURES, values, strict=True)})


def _mean_distance(vectors: torch.Tensor) -> torch.Tensor:
    return torch.pdist(vectors, p=1).mean() / vectors.shape[1]


def posterior_distances(dataset: Dataset, settings: Settings, count: int, folder: Path, console: Console) -> Distances:
    """Distances are the mean absolute difference per dimension, over all pairs of posteriors."""
    dialogues = random.Random(0).sample(dataset.train, min(count, len(dataset.train)))
    curves = {}
    for way, name in _RECIPES.items():
        recipe = load_recipe(name, settings | _RECONSTRUCT_ONLY)
        texts = (turn.text for dialogue in dialogues for turn in dialogue.turns)
        tokenizer = TurnTokenizer.learn(texts, recipe.backbone.vocabulary)
        examples = list(make_examples(dialogues, tokenizer, recipe.backbone))
        codes = torch.full((len(examples),), NO_CODE)
        pairs = Batches(examples, codes, recipe.training.batch_tokens, seed=0)
        # Validating on one pair calls the probe once.
        one_pair = Batches(examples[:1], codes, recipe.training.batch_tokens, seed=0)
        torch.manual_seed(0)
        system = build_system(recipe, scratch_networks(recipe, tokenizer), tokenizer)
        assert isinstance(system, Seq2SeqSystem | GvtSystem)
        validating_every_epoch = with_overrides(recipe, {"training.steps": VALIDATIONS * pairs.per_epoch})
        run_stage(_DistanceProbe(system, pairs), validating_every_epoch, pairs, one_pair, folder / name, console)
        epochs = [line for line in read_log(folder / name) if line["split"] == "valid"]
        curves[way] = {figure: [line[figure] for line in epochs] for figure in _FIGURES}
    return curves
