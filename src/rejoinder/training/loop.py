"""The training loop."""

import math
import time
from pathlib import Path

import torch
from accelerate import Accelerator
from rich.console import Console

from rejoinder.errors import RejoinderError
from rejoinder.model.batch import Batch
from rejoinder.model.interface import Losses, Trainable
from rejoinder.recipes.settings import Recipe
from rejoinder.store import files
from rejoinder.store.config import Ending
from rejoinder.training.batches import Batches
from rejoinder.training.checkpoint import Checkpoint, RunState, Tensors, optimiser_tensors, restore_optimisers
from rejoinder.training.interruption import deferred_interruption
from rejoinder.training.monitor import Monitor, Tally
from rejoinder.training.optimisers import build_optimisers
from rejoinder.training.schedule import Budget, kl_weight, loss_weights, rate_factor

VALIDATIONS = 12  # per run
_LOG_EVERY = 20  # steps
_MOST_BAD_STEPS = 5  # in a row
_SAVING_SECONDS = 3.0
_CRITIC_STEPS = 5  # for each step of the system


class Trainer:
    def __init__(
        self, system: Trainable, recipe: Recipe, train: Batches, valid: Batches, codes: Tensors, folder: Path
    ) -> None:
        self.system, self.recipe, self.batches, self.folder = system, recipe, train, folder
        self.accelerator = Accelerator(cpu=not torch.cuda.is_available())
        self.wrapped = self.accelerator.prepare(system)
        self.optimisers = build_optimisers(system, recipe.training)
        self.budget = Budget(recipe.training, train.per_epoch)
        self.validation = valid.sample(recipe.training.validation_tokens, system.device)
        self.codes = codes
        self.bf16 = _use_bf16(recipe.training.precision, system.device)
        self.state = RunState()
        self.best: Tensors = {}

    def restore(self, checkpoint: Checkpoint) -> None:
        self.state, self.best = checkpoint.state, checkpoint.groups.get("best", {})
        self._load_weights(checkpoint.groups["weights"])
        restore_optimisers(self.optimisers, checkpoint.groups.get("optimisers", {}))

    def run(self, console: Console) -> Ending:
        """Train to the end, leave the best weights in the system, and say what ended the run."""
        monitor = Monitor(self.folder / files.LOG, self.state.log_bytes, console)
        with monitor, deferred_interruption() as interrupted:
            state, tally, bad_steps = self.state, Tally(), 0
            saved_at = time.monotonic()
            began, validated = saved_at - state.seconds, int(self._progress() * VALIDATIONS)
            for batch in self.batches.endless(state.step, self.system.device):
                if (progress := self._progress()) >= 1 or self._out_of_patience():
                    break
                losses = self._backward(batch, progress)
                bad_steps = bad_steps + 1 if losses is None else 0
                if bad_steps >= _MOST_BAD_STEPS:
                    raise self._divergence()
                if losses is not None:
                    # Saved before the update, so that a checkpoint's weights are known to give a finite loss.
                    stopping = interrupted.is_set()
                    if stopping or time.monotonic() - saved_at >= self.recipe.training.checkpoint_seconds:
                        self._save(monitor)
                        saved_at = time.monotonic()
                    if stopping:
                        raise KeyboardInterrupt
                    self._update(losses, progress)
                    tally.add(losses, int(batch.replies.lengths.sum()))
                state.step, state.seconds = state.step + 1, time.monotonic() - began
                progress = self._progress()
                monitor.show(state.step, state.seconds, progress)
                if tally.replies and (state.step % _LOG_EVERY == 0 or progress >= 1):
                    annealing = {"kl_weight": kl_weight(self.recipe.loss, progress)} if "kl" in tally.totals else {}
                    monitor.record("train", state.step, state.seconds, tally.figures() | annealing)
                    tally = Tally()
                if int(progress * VALIDATIONS) > validated:
                    validated = int(progress * VALIDATIONS)
                    self._validate(monitor)
            if state.validated_step != state.step:
                self._validate(monitor)
            self._save(monitor)
        self.keep_best()
        shares = self._shares()
        return "patience" if self._out_of_patience() else max(shares, key=shares.__getitem__)

    def keep_best(self) -> None:
        if self.best:
            self._load_weights(self.best)

    def _backward(self, batch: Batch, progress: float) -> Losses | None:
        """Leave the batch's gradients on the weights. None if the loss or a gradient is not finite."""
        torch.manual_seed(hash((self.batches.seed, self.state.step)))
        self.wrapped.train().zero_grad()
        losses, weights = self._forward(batch), loss_weights(self.recipe.loss, progress)
        weighted = torch.stack([weights[name] * values.sum() for name, values in losses.terms.items()])
        loss = weighted.sum() / batch.replies.lengths.sum()
        self.accelerator.backward(loss)
        norm = self.accelerator.clip_grad_norm_(self.wrapped.parameters(), 1.0)
        return losses if (loss + norm).isfinite() else None

    def _forward(self, batch: Batch) -> Losses:
        # No cast cache: self-separation's gradient-free pass would leave detached weights in it.
        with torch.autocast(self.system.device.type, torch.bfloat16, enabled=self.bf16, cache_enabled=False):
            return self.wrapped(batch)

    def _update(self, losses: Losses, progress: float) -> None:
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = group["peak_lr"] * rate_factor(self.state.step, progress)
            optimiser.step()  # which leaves a critic alone, since it has no gradients yet
        if losses.critic:
            for _ in range(_CRITIC_STEPS):
                self.accelerator.backward(losses.critic())
                self.optimisers[-1].step()
                self.optimisers[-1].zero_grad()

    @torch.no_grad()
    def _validate(self, monitor: Monitor) -> None:
        state, began, tally = self.state, time.monotonic(), Tally()
        self.wrapped.eval()
        torch.manual_seed(self.batches.seed)
        for batch in self.validation:
            tally.add(self._forward(batch), int(batch.replies.lengths.sum()))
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

    def _shares(self) -> dict[Ending, float]:
        overhead = self.state.preparation_seconds + self.state.validation_seconds + _SAVING_SECONDS
        return self.budget.shares(self.state.step, self.state.seconds, overhead)

    def _progress(self) -> float:
        return min(1.0, max(self._shares().values()))

    def _out_of_patience(self) -> bool:
        return 0 < self.recipe.training.patience <= self.state.stale_validations

    def _divergence(self) -> RejoinderError:
        return RejoinderError(
            f"The loss stopped being finite at step {self.state.step}. Any checkpoint is from before that. "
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
        groups = {"weights": self._weights(), "best": self.best, "optimisers": optimiser_tensors(self.optimisers)}
        Checkpoint(self.state, groups | {"codes": self.codes}).save(self.folder / files.CHECKPOINT)


def _use_bf16(precision: str, device: torch.device) -> bool:
    if precision != "auto":
        return precision == "bf16"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
