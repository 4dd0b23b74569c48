"""One training step. Nothing here reads a value back from the device, so a GPU need not wait for the host."""

from collections.abc import Iterable
from contextlib import nullcontext

import torch
from torch import Tensor, nn

from rejoinder.model.base import Losses, Trainable
from rejoinder.model.batch import Batch
from rejoinder.recipes.settings import Recipe
from rejoinder.training.optimisers import build_optimisers
from rejoinder.training.schedule import loss_weights, rate_factor
from rejoinder.training.team import the_team

_CRITIC_STEPS = 5  # for each step of the system


class Stepper:
    def __init__(self, system: Trainable, recipe: Recipe) -> None:
        self.system, self.recipe, self.team = system, recipe, the_team()
        self.optimisers = build_optimisers(system, recipe.training)
        self.bf16 = uses_bf16(recipe.training.precision, system.device)

    def forward(self, batch: Batch) -> Losses:
        # No cast cache: self-separation's gradient-free pass would leave detached weights in it.
        with (
            torch.autocast(self.system.device.type, torch.bfloat16, cache_enabled=False) if self.bf16 else nullcontext()
        ):
            losses = self.system(batch)
        if (allowance := self.recipe.loss.kl_allowance) and "kl" in losses.terms:
            losses.terms["relaxed_kl"] = (losses.terms.get("relaxed_kl", losses.terms["kl"]) - allowance).relu()
        return losses

    def backward(self, batch: Batch, progress: float) -> tuple[Losses, Tensor]:
        """Leave the whole batch's gradients on the weights, and say if all was finite."""
        self.system.train().zero_grad()
        losses, weights = self.forward(batch), loss_weights(self.recipe.loss, progress)
        weighted = torch.stack([weights[name] * values.sum() for name, values in losses.terms.items()])
        loss = weighted.sum() * batch.weight / (batch.usual_tokens or batch.whole_replies.lengths.sum())
        loss.backward()
        self.team.add_up([*_gradients(self.system.parameters()), total := loss.detach()])
        return losses, (total + nn.utils.clip_grad_norm_(self.system.parameters(), 1.0)).isfinite()

    def update(self, losses: Losses, is_finite: Tensor, step: int, progress: float) -> None:
        for optimiser in self.optimisers:
            vars(optimiser)["found_inf"] = (~is_finite).float()  # how torch tells a fused optimiser to skip a step
            for group in optimiser.param_groups:
                group["lr"] = group["peak_lr"] * rate_factor(step, progress)
            optimiser.step()  # which leaves a critic alone, since it has no gradients yet
        if losses.critic:
            for _ in range(_CRITIC_STEPS):
                (losses.critic() / self.team.size).backward()
                self.team.add_up(_gradients(self.system.critic_weights()))
                self.optimisers[-1].step()
                self.optimisers[-1].zero_grad()


def _gradients(weights: Iterable[Tensor]) -> list[Tensor]:
    return [weight.grad for weight in weights if weight.grad is not None]


def uses_bf16(precision: str, device: torch.device) -> bool:
    if precision != "auto":
        return precision == "bf16"
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
