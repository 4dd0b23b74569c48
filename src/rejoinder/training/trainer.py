"""The training loop and its step, which every system, matcher and judge is trained with."""

import json
import math
import time
from collections.abc import Iterable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path

import torch
from filelock import FileLock
from rich.console import Console
from torch import Tensor, nn

from rejoinder.errors import RejoinderError
from rejoinder.model.base import Losses, Trainable
from rejoinder.model.batch import Batch
from rejoinder.recipes.settings import Recipe
from rejoinder.store import files
from rejoinder.store.config import Ending
from rejoinder.training.batches import Batches
from rejoinder.training.checkpoint import Checkpoint, RunState, Tensors, optimiser_tensors, restore_optimisers
from rejoinder.training.distributed import current_group
from rejoinder.training.interruption import StopRequest, deferred_interruption
from rejoinder.training.monitor import Monitor, Tally
from rejoinder.training.optimisers import build_optimisers
from rejoinder.training.schedule import Budget, add_excess_kl, kl_weight, loss_weights, rate_factor

VALIDATIONS = 12  # per run
_CRITIC_STEPS = 5  # for each step of the system
_MAX_GRADIENT_NORM = 1.0
_LOG_EVERY = 20  # steps
_MAX_BAD_STEPS = 5  # in a row
_SAVING_SECONDS = 3.0  # of the budget, kept free for the end of the run
_FINISHED = "finished.json"  # marks a stage's folder


class Stepper:
    """Takes single steps. Nothing here reads a value back from the device, so a GPU need not wait for the host."""

    def __init__(self, system: Trainable, recipe: Recipe) -> None:
        self.system = system
        self.recipe = recipe
        self.processes = current_group()
        self.optimisers = build_optimisers(system, recipe.training)
        self.bf16 = uses_bf16(recipe.training.precision, system.device)

    def forward(self, batch: Batch) -> Losses:
        with self._autocast():
            losses = self.system(batch)
        add_excess_kl(losses.terms, self.recipe.loss)
        return losses

    def backward(self, batch: Batch, progress: float) -> tuple[Losses, Tensor]:
        """Leave the whole batch's gradients on the weights, and say if all was finite."""
        self.system.train().zero_grad()
        losses = self.forward(batch)
        weights = loss_weights(self.recipe.loss, progress)
        weighted = torch.stack([weights[name] * values.sum() for name, values in losses.terms.items()])
        loss = weighted.sum() * batch.weight / (batch.usual_tokens or batch.all_replies.lengths.sum())
        loss.backward()
        total_loss = loss.detach()
        self.processes.all_reduce([*_gradients(self.system.parameters()), total_loss])
        gradient_norm = nn.utils.clip_grad_norm_(self.system.parameters(), _MAX_GRADIENT_NORM)
        return losses, (total_loss + gradient_norm).isfinite()

    def update(self, losses: Losses, is_finite: Tensor, step: int, progress: float) -> None:
        for optimiser in self.optimisers:
            vars(optimiser)["found_inf"] = (~is_finite).float()  # how torch tells a fused optimiser to skip a step
            for group in optimiser.param_groups:
                group["lr"] = group["peak_lr"] * rate_factor(step, progress)
            optimiser.step()  # this leaves a critic alone, since it has no gradients yet
        if losses.critic:
            critic_optimiser = self.optimisers[-1]
            for _ in range(_CRITIC_STEPS):
                (losses.critic() / self.processes.size).backward()
                self.processes.all_reduce(_gradients(self.system.critic_weights()))
                critic_optimiser.step()
                critic_optimiser.zero_grad()

    def _autocast(self) -> AbstractContextManager[object]:
        if not self.bf16:
            return nullcontext()
        # Self-separation's gradient-free pass would leave detached weights in the cache of casts.
        return torch.autocast(self.system.device.type, torch.bfloat16, cache_enabled=False)


class Trainer:
    """Takes steps until the budget is spent, and validates, logs and saves checkpoints in `folder` on the way."""

    def __init__(
        self, system: Trainable, recipe: Recipe, train: Batches, valid: Batches, codes: Tensors, folder: Path
    ) -> None:
        self.recipe = recipe
        self.batches = train
        self.codes = codes  # they are only saved with each checkpoint
        self.folder = folder
        self.processes = current_group()
        self.system = system.to(self.processes.device)
        self.stepper = Stepper(system, recipe)
        self.budget = Budget(recipe.training, train.per_epoch)
        self.validation = valid.sample(recipe.training.validation_tokens, system.device)
        self.state = RunState()
        self.best: Tensors = {}

    def restore(self, checkpoint: Checkpoint) -> None:
        self.state = checkpoint.state
        self.best = checkpoint.groups.get("best", {})
        self._load_weights(checkpoint.groups["weights"])
        restore_optimisers(self.stepper.optimisers, checkpoint.groups.get("optimisers", {}))

    def run(self, console: Console) -> Ending:
        """Train to the end, leave the best weights in the system, and say what ended the run."""
        self.state = self.processes.run_on_main(lambda: self.state)
        self.processes.broadcast(self._weights().values())
        log = self.folder / files.LOG if self.processes.is_main else None
        with Monitor(log, self.state.log_bytes, console) as monitor, deferred_interruption() as stop:
            self._take_steps(monitor, stop)
            if self.state.validated_step != self.state.step:
                self.state = self.processes.run_on_main(lambda: self._validate(monitor))
            self.processes.run_on_main(lambda: self._save(monitor))
        self.keep_best()
        if self._is_out_of_patience():
            return "patience"
        used = self._budget_used()
        return max(used, key=used.__getitem__)

    def keep_best(self) -> None:
        if self.best:
            self._load_weights(self.best)
        self.processes.broadcast(self._weights().values())

    @torch.no_grad()
    def evaluate(self) -> Tally:
        """Sum the losses of the present weights on the validation batches."""
        self.system.eval()
        torch.manual_seed(self.batches.seed)
        tally = Tally()
        for batch in self.validation:
            tally.add(self.stepper.forward(batch), batch)
        return tally

    def _take_steps(self, monitor: Monitor, stop: StopRequest) -> None:
        processes = self.processes
        tally = Tally()
        bad_steps = torch.zeros((), device=self.system.device)
        began = time.monotonic() - self.state.seconds
        saved_at = self.state.seconds
        validations_done = int(self._progress() * VALIDATIONS)
        for batch in self.batches.endless(self.state.step, self.system.device, processes.rank, processes.size):
            state = self.state
            progress = self._progress()
            if progress >= 1 or self._is_out_of_patience():
                break
            torch.manual_seed(hash((self.batches.seed, state.step)))
            losses, is_finite = self.stepper.backward(batch, progress)
            bad_steps = _count_bad_steps(bad_steps, is_finite)

            # A checkpoint is saved before the update, so that its weights are known to give a finite loss.
            must_stop = processes.maximum(stop.is_due())
            is_checkpoint_due = state.seconds - saved_at >= self.recipe.training.checkpoint_seconds
            if (must_stop or is_checkpoint_due) and is_finite:
                processes.run_on_main(lambda: self._save(monitor))
                saved_at = state.seconds
            if must_stop:
                raise KeyboardInterrupt

            self.stepper.update(losses, is_finite, state.step, progress)
            tally.add(losses, batch)
            state.step += 1
            state.seconds = processes.maximum(time.monotonic() - began)

            progress = self._progress()
            monitor.show(state.step, state.seconds, progress)
            if state.step % _LOG_EVERY == 0 or progress >= 1:
                if bad_steps >= _MAX_BAD_STEPS:
                    raise self._divergence()
                self._log(monitor, tally, progress)
                tally = Tally()
            if int(progress * VALIDATIONS) > validations_done:
                validations_done = int(progress * VALIDATIONS)
                self.state = processes.run_on_main(lambda: self._validate(monitor))

    def _log(self, monitor: Monitor, tally: Tally, progress: float) -> None:
        figures = tally.figures()
        if "kl" in figures:
            figures["kl_weight"] = kl_weight(self.recipe.loss, progress)
        monitor.record("train", self.state.step, self.state.seconds, figures)

    def _validate(self, monitor: Monitor) -> RunState:
        """Note whether the present weights are the best so far, and give the state for the other processes."""
        state = self.state
        began = time.monotonic()
        tally = self.evaluate()
        loss = tally.loss(loss_weights(self.recipe.loss, progress=1.0))
        if not math.isfinite(loss):
            raise self._divergence()
        keeps_best = self.recipe.training.patience > 0
        # Nothing can be overfitted before it has been seen twice, so a rise in the first epoch is only noise.
        could_overfit = keeps_best and state.step > self.batches.per_epoch and state.validations
        if could_overfit and loss >= state.validations[-1 - state.stale_validations]:
            state.stale_validations += 1
        else:
            state.stale_validations = 0
            state.perplexity = tally.perplexity
            self.best = {name: weight.to("cpu", copy=True) for name, weight in self._weights().items() if keeps_best}
        state.validations.append(loss)
        state.validated_step = state.step
        state.validation_seconds = state.validation_seconds or time.monotonic() - began
        monitor.record("valid", state.step, state.seconds, tally.figures())
        return state

    def _budget_used(self) -> dict[Ending, float]:
        overhead = self.state.preparation_seconds + self.state.validation_seconds + _SAVING_SECONDS
        return self.budget.used(self.state.step, self.state.seconds, overhead)

    def _progress(self) -> float:
        return min(1.0, max(self._budget_used().values()))

    def _is_out_of_patience(self) -> bool:
        return 0 < self.recipe.training.patience <= self.state.stale_validations

    def _divergence(self) -> RejoinderError:
        return RejoinderError(
            f"The loss stopped being finite by step {self.state.step}. Any checkpoint is from before that. "
            "Start again with --overwrite and lower rates, such as --set training.learning_rate=1e-4."
        )

    def _weights(self) -> Tensors:
        """Give the weights that training changes. A frozen base is loaded again from its source."""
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
            "codes": self.codes,
        }
        Checkpoint(self.state, groups).save(self.folder / files.CHECKPOINT)


def run_stage(
    trainable: Trainable, recipe: Recipe, train: Batches, valid: Batches, folder: Path, console: Console
) -> None:
    """Train anything that is not a run's last stage, in a folder of its own, so that it resumes.

    Its final weights are left in `trainable`. A finished stage stays as it is, whatever its budget becomes.
    """
    processes = current_group()
    with ExitStack() as lock:
        processes.run_on_main(lambda: folder.mkdir(parents=True, exist_ok=True))
        if processes.is_main:
            lock.enter_context(FileLock(folder / ".lock"))
        trainer = Trainer(trainable, recipe, train, valid, {}, folder)
        if checkpoint := processes.run_on_main(lambda: Checkpoint.found_in(folder)):
            trainer.restore(checkpoint)
        if processes.run_on_main((folder / _FINISHED).exists):
            trainer.keep_best()
        else:
            trainer.run(console)
            processes.run_on_main(lambda: (folder / _FINISHED).write_text(json.dumps({"steps": trainer.state.step})))


def uses_bf16(precision: str, device: torch.device) -> bool:
    if precision != "auto":
        return precision == "bf16"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def _gradients(weights: Iterable[Tensor]) -> list[Tensor]:
    return [weight.grad for weight in weights if weight.grad is not None]


def _count_bad_steps(streak: Tensor, is_finite: Tensor) -> Tensor:
    """Count non-finite steps in a row, on the device. A streak that has reached the limit stays until it is read."""
    return torch.where(streak >= _MAX_BAD_STEPS, streak, torch.where(is_finite, 0, streak + 1))
