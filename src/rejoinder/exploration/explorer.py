"""`Latents`: a loaded model whose code and z can be read and chosen."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike

from rejoinder.arguments import PathLike
from rejoinder.cleaning import clean
from rejoinder.dialogues.acts import ACTS, act_code
from rejoinder.dialogues.dialogue import ASSISTANT, Dialogue, Turn
from rejoinder.errors import RejoinderError
from rejoinder.exploration.distribution import NO_CODES, NO_Z, LatentDistribution, check_count
from rejoinder.exploration.rows import ChosenLatents, Pair, tokenised_pair
from rejoinder.model.base import Distribution
from rejoinder.model.batch import Batch
from rejoinder.model.constants import NO_CODE
from rejoinder.model.padded import Padded
from rejoinder.privacy.scrubbing import KeepList
from rejoinder.store.bundled import find_model
from rejoinder.store.folder import Model
from rejoinder.suggest.candidates import generation_config
from rejoinder.suggest.decoding import DecodeSpec, decode
from rejoinder.suggest.situation import Conversation, ScrubbedContext, sided_dialogue

Code = int | str  # its number, or the name of an act

_BATCH_SIZE = 64  # contexts, pairs or replies
_MAX_STEPS = 1000
_MAX_DRAWS = 1000
_MAX_CODES = 4096


@dataclass(frozen=True)
class Step:
    """A point on the path between two replies."""

    share: float  # how far along the path it lies, from 0 to 1
    code: int | None
    z: np.ndarray | None
    text: str


@dataclass(frozen=True)
class GridRow:
    """One code's replies, for each draw of z. A model without codes has one row, with None for its code."""

    code: int | None
    probability: float | None  # under the prior
    replies: list[str]


class Latents:
    """Replies are decoded greedily in fp32, and are the network's raw output: no guard or filter is applied."""

    def __init__(self, model: Model) -> None:
        recipe = model.config.recipe
        if not (recipe.has_acts or recipe.latent.codes or recipe.latent.gaussian):
            raise RejoinderError(
                f"This model (of the recipe {recipe.name}) has no latent: neither codes nor a z. "
                "Recipes such as chvt, cvae-cl and tiny have one."
            )
        self._model = model
        self._system = model.system
        self._generation = generation_config(model, recipe.reply)
        self.code_count: int = self._system.code_count  # 0 without codes
        self.z_size: int = self._system.noise_size  # 0 without a z
        self.acts: tuple[str, ...] = ACTS if recipe.has_acts else ()  # the codes' names, where they have any
        self.has_density: bool = self.z_size > 0 and recipe.latent.form != "implicit"
        self.is_gaussian: bool = self.has_density and not self._system.has_z_per_token

    @classmethod
    def load(cls, folder: PathLike | None = None) -> Self:
        """Load a model folder, or the bundled model "large". Without either, load the default bundled model."""
        return cls(find_model(folder))

    def prior(self, conversation: Conversation) -> LatentDistribution:
        """Return p(code | conversation) and p(z | conversation). A conversation is as for `Responder.suggest`."""
        return self.prior_many([conversation])[0]

    def posterior(self, conversation: Conversation, reply: str) -> LatentDistribution:
        """Return q(z | conversation, reply), and by Bayes' rule p(code | conversation, reply) with z at its centre."""
        return self.posterior_many([conversation], [reply])[0]

    def decode(self, conversation: Conversation, code: Code | None = None, z: ArrayLike | None = None) -> str:
        """Write the reply under this code and z. They default to the prior's most probable code and its centre."""
        return self.decode_many([conversation], None if code is None else [code], None if z is None else [z])[0]

    @torch.inference_mode()
    def prior_many(self, conversations: Sequence[Conversation]) -> list[LatentDistribution]:
        contexts = [self._model.context(scrubbed.turns) for scrubbed in self._scrubbed(conversations)]
        priors = []
        for batch in _batches(len(contexts)):
            state = self._system.read(Padded.of(contexts[batch], self._system.device))
            for row in range(len(contexts[batch])):
                code_logits = None if state.code_log_prior is None else state.code_log_prior[row]
                priors.append(self._distribution(code_logits, state.z_prior, row))
        return priors

    @torch.inference_mode()
    def posterior_many(self, conversations: Sequence[Conversation], replies: Sequence[str]) -> list[LatentDistribution]:
        dialogues = self._dialogues(conversations)
        _check_one_each("replies", replies, len(dialogues))
        pairs = [
            tokenised_pair(self._model, dialogue, _cleaned(reply))
            for dialogue, reply in zip(dialogues, replies, strict=True)
        ]
        posteriors = []
        for batch in _batches(len(pairs)):
            z = self._system.infer(Batch.of_pairs(pairs[batch], self._system.device)) if self.z_size else None
            posteriors += [self._distribution(self._code_logits(pair), z, row) for row, pair in enumerate(pairs[batch])]
        return posteriors

    def decode_many(
        self,
        conversations: Sequence[Conversation],
        codes: Sequence[Code] | np.ndarray | None = None,
        z: Sequence[ArrayLike] | np.ndarray | None = None,
    ) -> list[str]:
        """Write a reply for each conversation, under its own code and its own row of z. Conversations may repeat."""
        return self._decode(self._scrubbed(conversations), codes, z)

    def interpolate(self, conversation: Conversation, first: str, second: str, steps: int = 5) -> list[Step]:
        """Write replies along the straight line between two replies' posteriors. Both ends are among the steps.

        z moves from centre to centre. The code is the most probable under the posteriors' weighted geometric mean.
        """
        check_count("steps", steps, 2, _MAX_STEPS)
        start = self.posterior(conversation, first)
        end = self.posterior(conversation, second)
        fractions = np.linspace(0, 1, steps).tolist()
        codes = None
        if self.code_count:
            codes = [int((start.codes ** (1 - fraction) * end.codes**fraction).argmax()) for fraction in fractions]
        z = np.linspace(start.centre, end.centre, steps, dtype=np.float32) if self.z_size else None
        texts = self._decode(self._scrubbed([conversation]) * steps, codes, z)
        return [
            Step(fraction, None if codes is None else codes[step], None if z is None else z[step], texts[step])
            for step, fraction in enumerate(fractions)
        ]

    def grid(self, conversation: Conversation, codes: int = 8, draws: int = 3, seed: int = 0) -> list[GridRow]:
        """Decode each of the most probable codes under each z of `prior(conversation).sample(draws, seed)`."""
        check_count("codes", codes, 1, _MAX_CODES)
        check_count("draws", draws, 1, _MAX_DRAWS)
        prior = self.prior(conversation)
        scrubbed = self._scrubbed([conversation])
        if not self.code_count:
            return [GridRow(None, None, self._decode(scrubbed * draws, None, prior.sample(draws, seed)))]
        ranked = (-prior.codes).argsort(kind="stable").tolist()
        top_codes = [code for code in ranked[:codes] if prior.codes[code] != 0]
        columns = draws if self.z_size else 1
        z = np.tile(prior.sample(draws, seed), (len(top_codes), 1)) if self.z_size else None
        texts = self._decode(scrubbed * (len(top_codes) * columns), np.repeat(top_codes, columns), z)
        return [
            GridRow(code, prior.codes.item(code), texts[row * columns : (row + 1) * columns])
            for row, code in enumerate(top_codes)
        ]

    def _dialogues(self, conversations: Sequence[Conversation]) -> list[Dialogue]:
        if isinstance(conversations, str) or not isinstance(conversations, Sequence):
            raise RejoinderError("`conversations` must be a list of conversations.")
        dialogues = []
        for number, conversation in enumerate(conversations, start=1):
            name = f"Conversation {number}" if len(conversations) > 1 else "The conversation"
            dialogues.append(sided_dialogue(conversation, self._model.config.repliers, name))
        return dialogues

    def _scrubbed(self, conversations: Sequence[Conversation]) -> list[ScrubbedContext]:
        keep = KeepList(self._model.config.recipe.privacy.keep)
        return [ScrubbedContext(self._model, keep, dialogue) for dialogue in self._dialogues(conversations)]

    def _distribution(self, code_logits: torch.Tensor | None, z: Distribution | None, row: int) -> LatentDistribution:
        codes = None if code_logits is None else code_logits.cpu().double().softmax(0).numpy()
        own_z = None if z is None else z.select(torch.tensor([row], device=self._system.device))
        return LatentDistribution(self._system, codes, own_z)

    def _code_logits(self, pair: Pair) -> torch.Tensor | None:
        """Return log p(code, reply | context) with z at the posterior's centre, as [K]."""
        if not self.code_count:
            return None
        device = self._system.device
        evidence = self._system.evidence(Batch.of_pairs([pair], device), torch.zeros(1, self.z_size, device=device))
        return evidence.log_likelihood[0] + evidence.code_log_prior

    def _decode(
        self,
        contexts: Sequence[ScrubbedContext],
        codes: Sequence[Code] | np.ndarray | None,
        z: Sequence[ArrayLike] | np.ndarray | None,
    ) -> list[str]:
        checked_codes = None if codes is None else self._checked_codes(codes, len(contexts))
        checked_z = None if z is None else self._checked_z(z, len(contexts))
        texts = []
        for batch in _batches(len(contexts)):
            texts += self._decode_batch(
                [self._model.context(context.turns) for context in contexts[batch]],
                None if checked_codes is None else checked_codes[batch],
                None if checked_z is None else checked_z[batch],
            )
        return [context.fill(text) for context, text in zip(contexts, texts, strict=True)]

    def _decode_batch(self, contexts: list[list[int]], codes: list[int] | None, z: np.ndarray | None) -> list[str]:
        distinct, context_index = _without_repeats(contexts)
        state = ChosenLatents(self._system, distinct)
        if codes is None:
            codes = state.code_prior.argmax(1)[context_index].tolist() if self.code_count else [NO_CODE] * len(contexts)
        if z is None:
            z = state.prior_draws(np.array(context_index), np.zeros((len(contexts), self.z_size), np.float32))
        specs = [DecodeSpec(*row, stops_loops=False) for row in zip(context_index, z, codes, strict=True)]
        hypotheses = decode(state, specs, self._generation)
        return [self._model.tokenizer.decode(hypothesis.tokens) for hypothesis in hypotheses]

    def _checked_codes(self, codes: Sequence[Code] | np.ndarray, count: int) -> list[int]:
        if not self.code_count:
            raise RejoinderError(NO_CODES)
        _check_one_each("codes", codes, count)
        numbers = [act_code(code) if isinstance(code, str) and self.acts else code for code in codes]
        if not all(isinstance(number, Integral) and 0 <= int(number) < self.code_count for number in numbers):
            names = ", or the name of an act" if self.acts else ""
            raise RejoinderError(f"A code must be a whole number from 0 to {self.code_count - 1}{names}.")
        return list(map(int, numbers))

    def _checked_z(self, z: Sequence[ArrayLike] | np.ndarray, count: int) -> np.ndarray:
        if not self.z_size:
            raise RejoinderError(NO_Z)
        _check_one_each("z", z, count)
        try:
            return np.asarray_chkfinite(z, np.float32).reshape(count, self.z_size).copy()
        except (TypeError, ValueError):
            raise RejoinderError(f"Each z must be {self.z_size} finite numbers.") from None


def _batches(count: int) -> Iterator[slice]:
    return (slice(start, start + _BATCH_SIZE) for start in range(0, count, _BATCH_SIZE))


def _without_repeats(contexts: Sequence[list[int]]) -> tuple[list[list[int]], list[int]]:
    """Return each run of equal contexts once, so that it is read once, and each context's index among those."""
    distinct: list[list[int]] = []
    indices = []
    for context in contexts:
        if not distinct or distinct[-1] != context:
            distinct.append(context)
        indices.append(len(distinct) - 1)
    return distinct, indices


def _check_one_each(name: str, values: object, count: int) -> None:
    is_list = values.ndim > 0 if isinstance(values, np.ndarray) else isinstance(values, list | tuple | range)
    if not is_list or len(values) != count:  # type: ignore[arg-type]
        raise RejoinderError(f"`{name}` must be a list with an entry for each of the {count:,} conversations.")


def _cleaned(reply: str) -> str:
    """Remove markup, quoted mail and any signature, as training does."""
    turns = clean(Dialogue((Turn(ASSISTANT, reply),))).turns if isinstance(reply, str) else ()
    if not turns:
        raise RejoinderError("A reply must be a text with words of its own.")
    return "\n".join(turn.text for turn in turns)
