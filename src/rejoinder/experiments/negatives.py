"""Figure 4 of Dai et al.: examples of the negatives that the matcher mines."""

from dataclasses import dataclass
from pathlib import Path

import torch
from rich.console import Console

from rejoinder.experiments.datasets import Dataset
from rejoinder.experiments.plan import Settings
from rejoinder.readers.corpus import load_corpus
from rejoinder.recipes.loading import load_recipe
from rejoinder.training.stages import Stages

_EXAMPLES = 6
_SCORED_PAIRS = 500


@dataclass(frozen=True)
class MinedExample:
    context: list[str]
    reference: str
    negatives: list[str]


@dataclass(frozen=True)
class MinedNegatives:
    recall: float  # at 1 among 10, on held-out contexts
    scores: dict[str, float]  # the matcher's mean for true, mined and random replies
    examples: list[MinedExample]


def mined_negatives(dataset: Dataset, settings: Settings, matchers: Path, console: Console) -> MinedNegatives:
    """The examples are a random draw of training pairs, not a choice."""
    recipe = load_recipe("cvae-cl", settings)
    corpus = load_corpus([dataset.path("train")], [dataset.path("valid")], dataset.repliers, seed=0)
    miner, recall = Stages(corpus, recipe, console, matchers).miner()
    table = miner.table
    pairs = torch.randperm(len(table))[:_SCORED_PAIRS]
    mined = miner.hard_negatives(pairs, recipe.loss.hard_negatives)
    candidates = {"true": pairs[:, None], "mined": mined, "random": torch.randint(len(table), mined.shape)}
    scores = {name: miner.scores(pairs, replies).sigmoid().mean().item() for name, replies in candidates.items()}
    examples = [
        MinedExample(
            context=[table.texts[row] for row in table.context_rows(pair)[-2:].tolist() if row],
            reference=table.texts[int(table.reply_rows[pair])],
            negatives=[table.texts[row] for row in table.reply_rows[negatives].tolist()],
        )
        for pair, negatives in zip(pairs[:_EXAMPLES], mined[:_EXAMPLES], strict=True)
    ]
    return MinedNegatives(recall, scores, examples)
