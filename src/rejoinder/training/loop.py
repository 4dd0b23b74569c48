"""The training loop."""

import math
import time
from pathlib import Path
from threading import Event

import torch
from rich.console import Console

from rejoinder.errors import RejoinderError
from rejoinder.model.base import Trainable
from rejoinder.recipes.settings import Recipe
from rejoinder.store import files
from rejoinder.store.config import Ending
from rejoinder.training.batches import Batches
from rejoinder.training.checkpoint import Checkpoint, RunState, Tensors, optimiser_tensors, restore_optimisers
from rejoinder.training.interruption import deferred_interruption
from rejoinder.training.monitor import Monitor, Tally
from rejoinder.training.schedule import Budget, kl_weight, loss_weights
from rejoinder.training.stepping import Stepper
from rejoinder.training.team import the_team

VALIDATIONS = 12  # per run
_LOG_EVERY = 20  # steps
_MOST_BAD_STEPS = 5  # in a row
_SAVING_SECONDS = 3.0


class Trainer:
    def __init__(
        self, system: Trainable, recipe: Recipe, train: Batches, valid: Batches, codes: Tensors, folder: Path
    ) -> None:
        self.recipe, self.batches, self.folder, self.team = recipe, train, folder, the_team()
        self.system = system.to(self.team.device)
        self.stepper, self.budget = Stepper(system, recipe), Budget(recipe.training, train.per_epoch)
        self.validation = valid.sample(recipe.training.validation_tokens, system.device)
        self.codes = codes
        self.state = RunState()
        self.best: Tensors = {}

    def restore(self, checkpoint: Checkpoint) -> None:
        self.state, self.best = checkpoint.state, checkpoint.groups.get("best", {})
        self._load_weights(checkpoint.groups["weights"])
        restore_optimisers(self.stepper.optimisers, checkpoint.groups.get("optimisers", {}))

    def run(self, console: Console) -> Ending:
        """Train to the end, leave the best weights in the system, and say what ended the run."""
        self.state = self.team.from_leader(lambda: self.state)
        self.team.follow(self._weights().values())
        log = self.folder / files.LOG if self.team.leads else None
        with Monitor(log, self.state.log_bytes, console) as monitor, deferred_interruption() as interrupted:
            self._take_steps(monitor, interrupted)
            if self.state.validated_step != self.state.step:
                self.state = self.team.from_leader(lambda: self._validate(monitor))
            self.team.from_leader(lambda: self._save(monitor))
        self.keep_best()
        shares = self._shares()
        return "patience" if self._out_of_patience() else max(shares, key=shares.__getitem__)

    def keep_best(self) -> None:
        if self.best:
            self._load_weights(self.best)
        self.team.follow(self._weights().values())

    def _take_steps(self, monitor: Monitor, interrupted: Event) -> None:
        team, tally, bad_steps = self.team, Tally(), torch.zeros((), device=self.system.device)
        began, saved_at = time.monotonic() - self.state.seconds, self.state.seconds
        validated = int(self._progress() * VALIDATIONS)
        for batch in self.batches.endless(self.state.step, self.system.device, team.rank, team.size):
            if (progress := self._progress()) >= 1 or self._out_of_patience():
                break
            state = self.state
            torch.manual_seed(hash((self.batches.seed, state.step)))
            losses, is_finite = self.stepper.backward(batch, progress)
            # A streak that has reached the limit stays there until it is looked at.
            bad_steps = torch.where(bad_steps >= _MOST_BAD_STEPS, bad_steps, (bad_steps + 1) * ~is_finite)
            (stopping,) = team.largest(interrupted.is_set())
            # Saved before the update, so that a checkpoint's weights are known to give a finite loss.
            if (stopping or state.seconds - saved_at >= self.recipe.training.checkpoint_seconds) and is_finite:
                team.from_leader(lambda: self._save(monitor))
                saved_at = state.seconds
            if stopping:
                raise KeyboardInterrupt
            self.stepper.update(losses, is_finite, state.step, progress)
            tally.add(losses, batch)
            state.step, (state.seconds,) = state.step + 1, team.largest(time.monotonic() - began)
            monitor.show(state.step, state.seconds, progress := self._progress())
            if state.step % _LOG_EVERY == 0 or progress >= 1:
                if bad_steps >= _MOST_BAD_STEPS:
                    raise self._divergence()
                annealing = {"kl_weight": kl_weight(self.recipe.loss, progress)} if "kl" in tally.totals else {}
                monitor.record("train", state.step, state.seconds, tally.figures() | annealing)
                tally = Tally()
            if int(progress * VALIDATIONS) > validated:
                validated, self.state = int(progress * VALIDATIONS), team.from_leader(lambda: self._validate(monitor))

    @torch.no_grad()
    def _validate(self, monitor: Monitor) -> RunState:
        state, began, tally = self.state, time.monotonic(), Tally()
        self.system.eval()
        torch.manual_seed(self.batches.seed)
        for batch in self.validation:
            tally.add(self.stepper.forward(batch), batch)
        if not math.isfinite(loss := tally.loss(loss_weights(self.recipe.loss, progress=1.0))):
            raise self._divergence()
        keeps_best = self.recipe.training.patience > 0
        # Nothing can be overfitted before it has been seen twice, so a rise in the first epoch is only noise.
        could_overfit = keeps_best and state.step > self.batches.per_epoch and state.validations
        if could_overfit and loss >= state.validations[-1 - state.stale_validations]:
            state.stale_validations += 1
        else:
            state.stale_validations, state.perplexity = 0, tally.figures().get("perplexity", 0.0)
            self.best = {name: weight.to("cpu", copy=True) for name, weight in self._weights().items() if keeps_best}
        state.validations.append(loss)
        state.validated_step = state.step
        state.validation_seconds = state.validation_seconds or time.monotonic() - began
        monitor.record("valid", state.step, state.seconds, tally.figures())
        return state

    def _shares(self) -> dict[Ending, float]:
        overhead = self.state.preparation_seconds + self.state.validation_seconds + _SAVING_SECONDS
        return self.budget.shares(self.state.step, self.state.seconds, overhead)

    def _progress(self) -> float:
        return min(1.0, max(self._shares().values()))

    def _out_of_patience(self) -> bool:
        return 0 < self.recipe.training.patience <= self.state.stale_validations

    def _divergence(self) -> RejoinderError:
        return RejoinderError(
            f"The loss stopped being finite by step {self.state.step}. Any checkpoint is from before that. "
            "Start again with --overwrite and lower rates, such as --set training.learning_rate=1e-4."
        )

    def _weights(self) -> Tensors:
        """What training changes. A frozen base is loaded again from its source."""
        return {name: weight.detach() for name, weight in self.system.named_parameters() if weight.requires_grad}

    def _load_weights(self, stored: Tensors) -> None:
        for name, weight in self._weights().items():
            weight.copy_(stored[name])

    def _save(self, monitor: Monitor) -> None:
        self.state.log_bytes = monitor.log.tell()
        groups = {
            "weights": self._weights(),
            "best": self.best,
            "optimisers": optimiser_tensors(self.stepper.optimisers),
        }
        Checkpoint(self.state, groups | {"codes": self.codes}).save(self.folder / files.CHECKPOINT)
