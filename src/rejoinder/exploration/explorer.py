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
from rejoinder.suggest.candidates import decoding_rules
from rejoinder.suggest.decoding import DecodeSpec, decode
from rejoinder.suggest.situation import Conversation, ScrubbedContext, sided_dialogue

Code = int | str  # its number, or the name of an act

_BATCH_SIZE = 64  # contexts, pairs or replies
_MAX_STEPS, _MAX_DRAWS = 1000, 1000


@dataclass(frozen=True)
class Step:
    """A point on the path between two replies."""

    share: float  # of the way from the first to the second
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
        self._model, self._system = model, model.system
        self._rules = decoding_rules(model, recipe.reply)
        self.code_count: int = self._system.code_count  # 0 without codes
        self.z_size: int = self._system.noise_size  # 0 without a z
        self.acts: tuple[str, ...] = ACTS if recipe.has_acts else ()  # the codes' names, where they have any
        self.has_density: bool = self.z_size > 0 and recipe.latent.form != "implicit"
        self.is_gaussian: bool = self.has_density and not self._system.has_z_per_token

    @classmethod
    def load(cls, folder: PathLike | None = None) -> Self:
        """A model folder, the bundled model, or "large"."""
        return cls(find_model(folder))

    def prior(self, conversation: Conversation) -> LatentDistribution:
        """p(code | conversation) and p(z | conversation). A conversation is what `Responder.suggest` takes."""
        return self.prior_many([conversation])[0]

    def posterior(self, conversation: Conversation, reply: str) -> LatentDistribution:
        """q(z | conversation, reply), and by Bayes' rule p(code | conversation, reply) with z at its centre."""
        return self.posterior_many([conversation], [reply])[0]

    def decode(self, conversation: Conversation, code: Code | None = None, z: ArrayLike | None = None) -> str:
        """The reply under this code and z. Either one defaults to the prior's likeliest."""
        return self.decode_many([conversation], None if code is None else [code], None if z is None else [z])[0]

    @torch.inference_mode()
    def prior_many(self, conversations: Sequence[Conversation]) -> list[LatentDistribution]:
        contexts = [self._model.context(each.turns) for each in self._situations(conversations)]
        priors = []
        for batch in _batches(len(contexts)):
            reading = self._system.read(Padded.of(contexts[batch], self._system.device))
            for row in range(len(contexts[batch])):
                code_logits = None if reading.code_log_prior is None else reading.code_log_prior[row]
                priors.append(self._distribution(code_logits, reading.z_prior, row))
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
        """A reply for each conversation, under its own code and its own row of z. Conversations may repeat."""
        return self._decode(self._situations(conversations), codes, z)

    def interpolate(self, conversation: Conversation, first: str, second: str, steps: int = 5) -> list[Step]:
        """Replies along the straight line between two replies' posteriors, with both ends among the steps.

        z moves from centre to centre. The code is the likeliest under the two posteriors' weighted geometric mean.
        """
        check_count("steps", steps, 2, _MAX_STEPS)
        start, end = self.posterior(conversation, first), self.posterior(conversation, second)
        shares = np.linspace(0, 1, steps).tolist()
        codes, z = None, None
        if self.code_count:
            codes = [int((start.codes ** (1 - share) * end.codes**share).argmax()) for share in shares]
        if self.z_size:
            z = np.linspace(start.centre, end.centre, steps, dtype=np.float32)
        texts = self._decode(self._situations([conversation]) * steps, codes, z)
        return [
            Step(share, None if codes is None else codes[step], None if z is None else z[step], texts[step])
            for step, share in enumerate(shares)
        ]

    def grid(self, conversation: Conversation, codes: int = 8, draws: int = 3, seed: int = 0) -> list[GridRow]:
        """The likeliest codes, each decoded under the z's of `prior(conversation).sample(draws, seed)`."""
        check_count("codes", codes, 1, 4096)
        check_count("draws", draws, 1, _MAX_DRAWS)
        prior, situations = self.prior(conversation), self._situations([conversation])
        if not self.code_count:
            return [GridRow(None, None, self._decode(situations * draws, None, prior.sample(draws, seed)))]
        likeliest = [code for code in (-prior.codes).argsort(kind="stable")[:codes].tolist() if prior.codes[code]]
        columns = draws if self.z_size else 1
        z = np.tile(prior.sample(draws, seed), (len(likeliest), 1)) if self.z_size else None
        texts = self._decode(situations * (len(likeliest) * columns), np.repeat(likeliest, columns), z)
        return [
            GridRow(code, prior.codes.item(code), texts[row * columns : (row + 1) * columns])
            for row, code in enumerate(likeliest)
        ]

    def _dialogues(self, conversations: Sequence[Conversation]) -> list[Dialogue]:
        if isinstance(conversations, str) or not isinstance(conversations, Sequence):
            raise RejoinderError("`conversations` must be a list of conversations.")
        repliers, several = self._model.config.repliers, len(conversations) > 1
        return [
            sided_dialogue(conversation, repliers, f"Conversation {number}" if several else "The conversation")
            for number, conversation in enumerate(conversations, start=1)
        ]

    def _situations(self, conversations: Sequence[Conversation]) -> list[ScrubbedContext]:
        keep = KeepList(self._model.config.recipe.privacy.keep)
        return [ScrubbedContext(self._model, keep, dialogue) for dialogue in self._dialogues(conversations)]

    def _distribution(self, code_logits: torch.Tensor | None, z: Distribution | None, row: int) -> LatentDistribution:
        codes = None if code_logits is None else code_logits.cpu().double().softmax(0).numpy()
        own_z = None if z is None else z.select(torch.tensor([row], device=self._system.device))
        return LatentDistribution(self._system, codes, own_z)

    def _code_logits(self, pair: Pair) -> torch.Tensor | None:
        if not self.code_count:
            return None
        device = self._system.device
        evidence = self._system.evidence(Batch.of_pairs([pair], device), torch.zeros(1, self.z_size, device=device))
        return evidence.log_likelihood[0] + evidence.code_log_prior

    def _decode(
        self,
        situations: Sequence[ScrubbedContext],
        codes: Sequence[Code] | np.ndarray | None,
        z: Sequence[ArrayLike] | np.ndarray | None,
    ) -> list[str]:
        chosen_codes = None if codes is None else self._checked_codes(codes, len(situations))
        chosen_z = None if z is None else self._checked_z(z, len(situations))
        texts = []
        for batch in _batches(len(situations)):
            contexts, owners = _without_repeats([self._model.context(each.turns) for each in situations[batch]])
            reading = ChosenLatents(self._system, contexts)
            if chosen_codes is not None:
                own_codes = chosen_codes[batch]
            elif self.code_count:
                own_codes = reading.code_prior.argmax(1)[owners].tolist()
            else:
                own_codes = [NO_CODE] * len(owners)
            no_noise = np.zeros((len(owners), self.z_size), np.float32)
            own_z = reading.prior_draws(np.array(owners), no_noise) if chosen_z is None else chosen_z[batch]
            plans = [DecodeSpec(*row, stops_loops=False) for row in zip(owners, own_z, own_codes, strict=True)]
            texts += [self._model.tokenizer.decode(draft.tokens) for draft in decode(reading, plans, self._rules)]
        return [situation.fill(text) for situation, text in zip(situations, texts, strict=True)]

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
    """Each run of equal contexts once, so that it is read once, and every row's place among those."""
    distinct: list[list[int]] = []
    places = []
    for context in contexts:
        if distinct[-1:] != [context]:
            distinct.append(context)
        places.append(len(distinct) - 1)
    return distinct, places


def _check_one_each(name: str, values: object, count: int) -> None:
    is_list = values.ndim > 0 if isinstance(values, np.ndarray) else isinstance(values, list | tuple | range)
    if not is_list or len(values) != count:  # type: ignore[arg-type]
        raise RejoinderError(f"`{name}` must be a list with an entry for each of the {count:,} conversations.")


def _cleaned(reply: str) -> str:
    """Without markup, quoted mail or a signature, as a reply in the training data is."""
    turns = clean(Dialogue((Turn(ASSISTANT, reply),))).turns if isinstance(reply, str) else ()
    if not turns:
        raise RejoinderError("A reply must be a text with words of its own.")
    return "\n".join(turn.text for turn in turns)
