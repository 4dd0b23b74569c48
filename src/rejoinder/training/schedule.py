"""How far along a run is, and the rates and loss weights that follow from that."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING

from rejoinder.recipes.settings import LossSettings, TrainingSettings
from rejoinder.store.config import Ending

if TYPE_CHECKING:
    from torch import Tensor

CHECKING_SHARE = 0.06  # of the minutes, for answering validation conversations at the end
_WARM_UP_STEPS = 20
_DECAY_SHARE = 0.6  # of the run
_WITHIN_ALLOWANCE = 0.1  # of the KL's weight. At 0, z would also carry what the context tells already
_MIN_STEPS = 400  # that the limit on epochs always allows, since a tiny corpus has few steps per epoch


@dataclass(frozen=True)
class Budget:
    settings: TrainingSettings
    steps_per_epoch: int

    def used(self, step: int, seconds: float, overhead: float) -> dict[Ending, float]:
        """Give the share of each limit that is used. `overhead` is the time spent outside the steps."""
        if self.settings.steps:
            return {"steps": step / self.settings.steps}
        total = 60 * self.settings.minutes
        if self.settings.checked_replies:
            total *= 1 - CHECKING_SHARE
        shares: dict[Ending, float] = {"minutes": seconds / max(total - overhead, total / 4)}
        if self.settings.most_epochs:
            shares["epochs"] = step / max(self.settings.most_epochs * self.steps_per_epoch, _MIN_STEPS)
        return shares


def rate_factor(step: int, progress: float) -> float:
    """Warm up, hold, then fall in a line to nothing at the end of the run."""
    return min(1.0, (step + 1) / _WARM_UP_STEPS, (1 - progress) / _DECAY_SHARE)


def kl_weight(settings: LossSettings, progress: float) -> float:
    since_delay = progress - settings.kl_delay
    if settings.kl_anneal:
        risen = min(1.0, max(since_delay, 0.0) / settings.kl_anneal)
    else:
        risen = 1.0 if since_delay >= 0 else 0.0
    if settings.kl_curve == "tanh":
        risen = math.tanh(3 * risen - 3) + 1
    return settings.kl * risen


def add_excess_kl(terms: dict[str, "Tensor"], settings: LossSettings) -> None:
    """Add the term for what each reply's KL has beyond the allowance, if there is one."""
    if settings.kl_allowance and "kl" in terms:
        terms["excess_kl"] = (terms[_charged_kl(settings)] - settings.kl_allowance).relu()


def loss_weights(settings: LossSettings, progress: float) -> dict[str, float]:
    """Give a weight for each term that may be reported. One without a setting of its name counts once."""
    kl = kl_weight(settings, progress)
    annealed = {"kl": 0.0, _charged_kl(settings): 0.0}
    if settings.kl_allowance:
        annealed |= {"kl": _WITHIN_ALLOWANCE * kl, "excess_kl": (1 - _WITHIN_ALLOWANCE) * kl}
    else:
        annealed[_charged_kl(settings)] = kl
    return defaultdict(lambda: 1.0, settings.model_dump() | annealed)


def _charged_kl(settings: LossSettings) -> str:
    """Name the term that stands for the KL in the loss."""
    if settings.relaxed_kl_replies:
        return "relaxed_kl"
    return "free_bits_kl" if settings.kl_threshold else "kl"
