"""What training, decoding and evaluation ask of every system."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from rejoinder.model.batch import Batch
from rejoinder.model.padded import Padded

# What training, decoding and evaluation ask of every system.


@dataclass(frozen=True)
class Losses:
    """Unweighted, in nats per reply. Weights and annealing belong to the trainer."""

    terms: dict[str, Tensor]
    nll: Tensor | None = None  # the negative log-likelihood or a bound on it, for validation
    codes: Tensor | None = None  # the code that each reply trained
    critic: Callable[[], Tensor] | None = None  # computes the loss of an adversary, which has its own optimiser


@dataclass(frozen=True)
class Evidence:
    """One reply scored under S posterior draws and K codes. Without that latent, S or K is 1."""

    log_likelihood: Tensor  # [S, K]  log p(reply | context, z, code)
    code_log_prior: Tensor  # [K]
    log_ratio: Tensor  # [S]  log p(z | context) - log q(z | context, reply)
    kl: Tensor | None  # []  None for latents without a density, whose draws then come from the prior
    means: tuple[Tensor, Tensor] | None = None  # [size] each: of z's posterior and of its prior
    reconstruction: Tensor | None = None  # [S, K]  under posterior draws, where `log_likelihood` is not


class Distribution(Protocol):
    """Over z, with a row for each context or pair. Most are Gaussians."""

    def select(self, rows: Tensor) -> "Distribution": ...

    def sample(self, noise: Tensor) -> Tensor:
        """The z that this standard normal noise stands for."""


class DecodingState(ABC):
    """Contexts that have been read once, and rows of replies being written to them a token at a time."""

    code_log_prior: Tensor | None = None  # [contexts, K]
    z_prior: Distribution | None = None

    def begin(self, owners: Tensor, codes: Tensor, noise: Tensor) -> None:
        """Start afresh with these rows: each one's context (ascending), its code, and standard normal noise for z."""
        self.begin_at(owners, codes, noise if self.z_prior is None else self.z_prior.select(owners).sample(noise))

    @abstractmethod
    def begin_at(self, owners: Tensor, codes: Tensor, z: Tensor) -> None:
        """The same with z itself."""

    @abstractmethod
    def log_probs(self) -> tuple[Tensor, Tensor]:
        """Each row's next token under its latent, and the distribution by which candidates are compared."""

    def fit_so_far(self) -> Tensor | None:
        """For each row, the fit head's output if its reply ended here. None for a system without that head."""
        return None

    @abstractmethod
    def advance(self, rows: Tensor, tokens: Tensor) -> None:
        """Keep these rows, which may repeat, and append a token to each."""

    @abstractmethod
    def fit(self, reply_vectors: Tensor) -> Tensor:
        """[contexts, replies]: how well each reply suits each context, on the system's own scale."""

    def fit_to(self, owner: int, replies: Padded, reply_vectors: Tensor) -> Tensor:
        """The same for one context, where a system may also read the replies themselves."""
        return self.fit(reply_vectors)[owner]

    def contrastive_scores(self, replies: Padded) -> Tensor | None:
        """[contexts, replies]: the logits of the contrastive loss. None for a system without one."""
        return None


class Trainable(nn.Module, ABC):
    """What the training loop takes: a system, or something learned on the way to one."""

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @abstractmethod
    def forward(self, batch: Batch) -> Losses: ...

    def networks(self) -> list[nn.Module]:
        """The parts that train at the backbone's rate, and that a base model's adapters go on."""
        return list(_outermost_networks(self))

    def critic_weights(self) -> list[nn.Parameter]:
        return []


def _outermost_networks(module: nn.Module) -> Iterator[nn.Module]:
    for child in module.children():
        if isinstance(child, PreTrainedModel):
            yield child
        else:
            yield from child.networks() if isinstance(child, Trainable) else _outermost_networks(child)


class System(Trainable):
    code_count = 0
    noise_size = 0
    needs_code = False  # True where the decoder was never trained without one
    has_z_per_token = False  # then z is given in units of each token's prior, which depends on the tokens before

    @abstractmethod
    def read(self, contexts: Padded) -> DecodingState: ...

    @abstractmethod
    def evidence(self, pair: Batch, noise: Tensor) -> Evidence:
        """Score a batch of one reply, with a row of standard normal noise for each posterior draw."""

    def infer(self, batch: Batch) -> Distribution:
        """The posterior over z, for a system whose `noise_size` is not 0."""
        raise NotImplementedError

    def encode_replies(self, replies: Padded) -> Tensor:
        """A vector per reply that does not depend on any context. Empty where the system has none."""
        return torch.zeros(len(replies.ids), 0, device=self.device)

    def recognise(self, reply_vectors: Tensor) -> Tensor | None:
        """The code of each reply, where the system can tell it from the reply alone."""
        return None

    def intents(self) -> Tensor | None:
        """For each code, the group of codes that do the same thing in other words."""
        return None


# Answering with systems whose latent changes the whole decoder, so that rows can share nothing but an encoding.


class Decoder(ABC):
    @abstractmethod
    def logits(self) -> Tensor:
        """For each row's next token."""

    @abstractmethod
    def advance(self, rows: Tensor, tokens: Tensor) -> None:
        """Keep these rows, which may repeat, and append a token to each."""


class SeparateRows(DecodingState):
    def __init__(
        self,
        contexts: Padded,
        start: Callable[[Tensor, Tensor, Tensor], Decoder],
        z_prior: Distribution | None = None,
        codes: int = 0,
    ) -> None:
        """`start` takes the arguments of `begin_at`. Any codes are equally likely."""
        self.contexts, self.start, self.z_prior = contexts, start, z_prior
        if codes:
            self.code_log_prior = torch.zeros(len(contexts.ids), codes, device=contexts.ids.device).log_softmax(-1)

    def begin_at(self, owners: Tensor, codes: Tensor, z: Tensor) -> None:
        self.decoder = self.start(owners, codes, z)

    def log_probs(self) -> tuple[Tensor, Tensor]:
        log_probs = self.decoder.logits().log_softmax(-1)
        return log_probs, log_probs

    def advance(self, rows: Tensor, tokens: Tensor) -> None:
        self.decoder.advance(rows, tokens)

    def fit(self, reply_vectors: Tensor) -> Tensor:
        return reply_vectors.new_zeros(len(self.contexts.ids), len(reply_vectors))


# Where torch runs.


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")
