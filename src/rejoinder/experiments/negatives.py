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
_SCORED = 500


@dataclass(frozen=True)
class MinedExample:
    context: list[str]
    reference: str
    negatives: list[str]


@dataclass(frozen=True)
class Mined:
    recall: float  # at 1 among 10, on held-out contexts
    scores: dict[str, float]  # the matcher's mean for true, mined and random replies
    examples: list[MinedExample]


def mined_negatives(dataset: Dataset, settings: Settings, matchers: Path, console: Console) -> Mined:
    """The examples are a random draw of training pairs, not a choice."""
    recipe = load_recipe("cvae-cl", settings)
    corpus = load_corpus([dataset.path("train")], [dataset.path("valid")], dataset.repliers, seed=0)
    miner, recall = Stages(corpus, recipe, console, matchers).miner()
    table = miner.table
    numbers = torch.randperm(len(table))[:_SCORED]
    mined = miner.hard_negatives(numbers, recipe.loss.hard_negatives)
    replies = {"true": numbers[:, None], "mined": mined, "random": torch.randint(len(table), mined.shape)}
    examples = [
        MinedExample(
            context=[table.texts[row] for row in table.context_rows(number)[-2:].tolist() if row],
            reference=table.texts[int(table.reply_rows[number])],
            negatives=[table.texts[row] for row in table.reply_rows[own].tolist()],
        )
        for number, own in zip(numbers[:_EXAMPLES], mined, strict=False)
    ]
    return Mined(
        recall, {name: miner.scores(numbers, own).sigmoid().mean().item() for name, own in replies.items()}, examples
    )
