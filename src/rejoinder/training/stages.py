"""What some recipes train before the system itself: a matcher for mining, and a reference model. Each resumes."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import torch
from rich.console import Console
from torch import Tensor

from rejoinder.dialogues.corpus import Corpus
from rejoinder.model.base import System, Trainable
from rejoinder.model.matcher import Matcher
from rejoinder.recipes.loading import with_overrides, with_scaled_rates
from rejoinder.recipes.settings import Recipe, TrainingSettings
from rejoinder.store.files import replacing
from rejoinder.training.batches import Batches
from rejoinder.training.contrast import GroupContrast, WithHardNegatives
from rejoinder.training.distributed import current_group
from rejoinder.training.negatives import MatcherTraining, Miner, PairTable, common_words
from rejoinder.training.trainer import run_stage

_MATCHER_SHARE = 0.15  # of the minutes
_REFERENCE_SHARE = 0.55  # of the minutes
_MATCHER_BATCH = 32
_MINED_AT_ONCE = 256  # pairs
_GROUPWISE_RATE = 0.1  # of the rates at which the reference model trained


@dataclass(frozen=True)
class Stages:
    corpus: Corpus
    recipe: Recipe
    console: Console
    folder: Path
    matchers: Path | None = None  # a folder in which matchers are kept instead, to be shared with other runs

    def prepare(self, system: System, train: Batches, valid: Batches) -> tuple[Trainable, Recipe]:
        """Run any earlier stages, and give what the last one trains, with its recipe."""
        recipe = self.recipe
        loss = recipe.loss
        if loss.contrastive and loss.hard_negatives:
            return WithHardNegatives(system, self._mining(train), train), recipe
        if not loss.groupwise:
            return system, recipe
        miner, _ = self.miner()
        self.console.print("Training the reference model.")
        budget = self._budget(recipe.stages.reference_steps, _REFERENCE_SHARE)
        plain = {f"training.{key}": value for key, value in budget.items()} | {"loss.reply": 1, "loss.groupwise": 0}
        run_stage(system, with_overrides(recipe, plain), train, valid, self.folder / "reference", self.console)
        return GroupContrast(system, miner, train), with_scaled_rates(recipe, _GROUPWISE_RATE)

    def miner(self) -> tuple[Miner, float]:
        """Train the matcher, and give its miner and its recall on held-out pairs. The run's seed plays no part."""
        sizes = self.recipe.stages
        vocabulary = common_words(self.corpus.train)
        train_table = PairTable(self.corpus.train, vocabulary, sizes.matcher_turns, sizes.matcher_words)
        valid_table = PairTable(self.corpus.valid, vocabulary, sizes.matcher_turns, sizes.matcher_words)
        torch.manual_seed(0)
        matcher = Matcher(train_table.vocabulary_size, sizes.matcher_width, sizes.matcher_words)
        training = MatcherTraining(matcher, train_table, valid_table)
        settings = TrainingSettings.model_validate(
            self._budget(sizes.matcher_steps, _MATCHER_SHARE)
            | {"learning_rate": 2e-3, "validation_tokens": 8 * _MATCHER_BATCH, "precision": "fp32"}
        )
        train = _numbered_batches(len(train_table))
        valid = _numbered_batches(len(valid_table))
        folder = self._matcher_folder
        self.console.print("Training the matcher.")
        run_stage(training, Recipe(name="matcher", training=settings), train, valid, folder, self.console)
        torch.manual_seed(0)
        recall = training.recall()
        self.console.print(f"The matcher puts the true reply first among ten for {recall:.0%} of held-out contexts.")
        return Miner(matcher, train_table, sizes.pool), recall

    def _mining(self, train: Batches) -> Callable[[Tensor], Tensor]:
        """A run whose `training.steps` cover every pair mines them all at the start, for later runs to reuse too."""
        count = self.recipe.loss.hard_negatives
        if self.recipe.training.steps < train.per_epoch:
            miner, _ = self.miner()
            return partial(miner.hard_negatives, count=count)
        path = self._matcher_folder / f"negatives-{count}-of-{self.recipe.stages.pool}.npy"
        processes = current_group()
        if not processes.run_on_main(path.exists):
            miner, _ = self.miner()
            self.console.print("Mining hard negatives.")
            processes.run_on_main(lambda: _mine_all(miner, count, path))
        mined = torch.from_numpy(processes.run_on_main(lambda: np.load(path)))
        return lambda numbers: mined[numbers]

    @cached_property
    def _matcher_folder(self) -> Path:
        """Its name takes a pass over the whole corpus."""
        sizes = self.recipe.stages
        shape = sizes.matcher_turns, sizes.matcher_words
        key = f"{self.corpus.digest()} {shape} {sizes.matcher_width} {sizes.matcher_steps}"
        return (self.matchers or self.folder) / f"matcher-{hashlib.sha256(key.encode()).hexdigest()[:12]}"

    def _budget(self, steps: int, share: float) -> dict[str, object]:
        whole = self.recipe.training
        return {"steps": steps or whole.steps, "minutes": share * whole.minutes}


def _numbered_batches(pairs: int) -> Batches:
    """The matcher reads its pairs from a table, so its batches carry only their numbers."""
    return Batches.of_texts([[0]] * pairs, _MATCHER_BATCH, seed=0)


def _mine_all(miner: Miner, count: int, path: Path) -> None:
    parts = torch.arange(len(miner.table)).split(_MINED_AT_ONCE)
    with replacing(path) as draft, draft.open("wb") as file:
        np.save(file, torch.cat([miner.hard_negatives(numbers, count) for numbers in parts]).numpy())
