"""A prior or a posterior, in NumPy."""

from numbers import Integral

import numpy as np
import torch

from rejoinder.errors import RejoinderError
from rejoinder.model.base import Distribution, System
from rejoinder.model.latents.gaussian import Gaussian

NO_CODES = "This model has no codes: its only latent is z."
NO_Z = "This model has no z: its only latent is the code."
_MAX_DRAWS = 100_000


class LatentDistribution:
    """What a model believes of the code and of z, for one conversation (a prior) or one pair (a posterior)."""

    def __init__(self, system: System, codes: np.ndarray | None, z: Distribution | None) -> None:
        """`codes` holds the K probabilities, and `z` has one row. Each is None if the model lacks that latent."""
        self._system = system
        self._codes = codes
        self._z = z

    @property
    def codes(self) -> np.ndarray:
        """The probability of each code."""
        if self._codes is None:
            raise RejoinderError(NO_CODES)
        return self._codes

    @property
    def code(self) -> int:
        """The most probable code."""
        return int(self.codes.argmax())

    @property
    def centre(self) -> np.ndarray:
        """The z of a draw without noise, which for a Gaussian is its mean. Every model with a z has one."""
        return self._draws(np.zeros((1, self._system.noise_size)))[0]

    @property
    def mean(self) -> np.ndarray:
        return self._single_gaussian().mean[0].cpu().numpy().copy()

    @property
    def std(self) -> np.ndarray:
        """The standard deviation of each of z's dimensions."""
        return (self._single_gaussian().log_variance[0] / 2).exp().cpu().numpy()

    def sample(self, count: int = 1, seed: int = 0) -> np.ndarray:
        """Return draws of z, [count, z_size]. A seed gives every distribution the same noise."""
        check_count("count", count, 1, _MAX_DRAWS)
        if not isinstance(seed, Integral):
            raise RejoinderError("The seed must be a whole number.")
        rng = np.random.default_rng(int(seed) % 2**64)
        return self._draws(rng.standard_normal((count, self._system.noise_size)))

    def kl(self, other: "LatentDistribution") -> float:
        """Return KL(this || other) over z, in nats."""
        if not isinstance(other, LatentDistribution) or other._system is not self._system:
            raise RejoinderError("A KL is taken from another prior or posterior of the same loaded model.")
        return self._gaussian().kl(other._gaussian()).item()

    @torch.inference_mode()
    def _draws(self, noise: np.ndarray) -> np.ndarray:
        if self._z is None:
            raise RejoinderError(NO_Z)
        return self._z.sample(torch.as_tensor(noise, dtype=torch.float32, device=self._system.device)).cpu().numpy()

    def _gaussian(self) -> Gaussian:
        if self._z is None:
            raise RejoinderError(NO_Z)
        if not isinstance(self._z, Gaussian):
            raise RejoinderError(
                "This model's z has no density, so no mean, std or KL can be read off. Use `sample` or `centre`."
            )
        return self._z

    def _single_gaussian(self) -> Gaussian:
        if self._system.has_z_per_token:
            raise RejoinderError(
                "This model has a z for each token, whose prior depends on the tokens before it, so there is no one "
                "mean or std. `sample` and `centre` give all of them end to end, in units of those priors."
            )
        return self._gaussian()


def check_count(name: str, value: int, minimum: int, maximum: int) -> None:
    if not isinstance(value, Integral) or not minimum <= value <= maximum:
        raise RejoinderError(f"`{name}` must be a whole number from {minimum} to {maximum:,}.")
