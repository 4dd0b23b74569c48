"""The everyday system on ONNX Runtime, with 8-bit weights and without torch."""

import os
from functools import partial
from itertools import chain

import numpy as np

from rejoinder.engine.graph import Cores
from rejoinder.engine.heads import Parts, context_head, reply_head, token_head
from rejoinder.engine.interface import NextTokens, Texts
from rejoinder.engine.layers import Layers
from rejoinder.engine.llama import Contexts, Llama, has_llama_shape
from rejoinder.model.constants import EMBEDDINGS, INTENTS, NO_CODE, contrast_scale
from rejoinder.store.config import ModelConfig
from rejoinder.store.folder import Model

_MOST_THREADS = 4  # beyond which a step waits for memory
_WIDTH_PER_THREAD = 128


def can_run(config: ModelConfig) -> bool:
    recipe = config.recipe
    is_everyday = recipe.backbone.kind == "causal" and not recipe.latent.gaussian
    return is_everyday and bool(recipe.latent.codes or recipe.loss.contrastive) and has_llama_shape(config.architecture)


def _usual_threads(width: int) -> int:
    """A small model's steps are too short to share out. OMP_NUM_THREADS sets a limit, as it does for torch."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(min(int(limit) if limit.isdecimal() else cores, _MOST_THREADS, width // _WIDTH_PER_THREAD), 1)


class FastEngine:
    noise_size = 0

    def __init__(self, model: Model, rounded: bool = True) -> None:
        recipe, architecture = model.config.recipe, model.config.architecture
        self.code_count = recipe.latent.codes
        self.parts = Parts(self.code_count > 0, recipe.loss.contrastive > 0, recipe.backbone.copying)
        self.intents: list[int] = model.weight(INTENTS).tolist() if self.code_count else []
        layers = partial(Layers, model.weight, rounded, rotated=bool(recipe.backbone.base))
        self.workers = _usual_threads(architecture["hidden_size"])
        self.cores = Cores(self.workers)
        self.token_head = token_head(layers(), self.parts, self.cores)
        positions = recipe.backbone.context_tokens + recipe.backbone.reply_tokens + 1
        self.backbone = Llama(layers(), architecture, positions, self.cores)
        self.context_head, self.reply_head = context_head(layers(), self.parts), reply_head(layers(), self.parts)
        self.embeddings = model.weight(EMBEDDINGS)

    def read(self, contexts: Texts) -> "_Reading":
        return _Reading(self, contexts)

    def encode_replies(self, replies: Texts) -> tuple[np.ndarray, list[int]]:
        lengths = np.array([len(reply) for reply in replies])
        offsets = np.stack([0 * lengths, np.minimum(lengths - 1, 1), np.maximum(lengths - 2, 0)], axis=1)
        vectors, *logits = self.reply_head(
            {
                "embeddings": self.embeddings[list(chain(*replies))],
                "means": np.diag(1 / lengths).astype(np.float32).repeat(lengths, axis=1),
                "ends": (lengths.cumsum() - lengths)[:, None] + offsets,
            }
        )
        return vectors, logits[0].argmax(1).tolist() if logits else [NO_CODE] * len(replies)

    def dice(self, seed: int) -> "_Dice":
        return _Dice(seed)


class _Dice:
    """The numbers that torch draws from this seed, so that both engines sample alike."""

    def __init__(self, seed: int) -> None:
        self._twister = np.random.RandomState(seed % 2**32)

    def uniform(self, count: int) -> list[float]:
        return (np.frombuffer(self._twister.bytes(4 * count), "<u4") % 2**24 / 2**24).tolist()

    def latent(self) -> np.ndarray:
        return np.zeros(0, np.float32)

    def code(self) -> int:
        return NO_CODE


class _Reading:
    """Rows that have written the same tokens so far are one branch, which the backbone computes once."""

    def __init__(self, engine: FastEngine, contexts: Texts) -> None:
        self.engine, caches, found = engine, [], []
        engine.cores.users.add(self)
        for context in contexts:  # one at a time, so that no work goes to padding
            embeddings = engine.embeddings[context]
            states, cache = engine.backbone.read(embeddings)
            caches.append(cache)
            found.append((states[-1], *engine.context_head({"states": states, "embeddings": embeddings})))
        last_states, priors, queries, keys = zip(*found, strict=True)
        self.contexts, self.last_states = Contexts.of(caches), np.stack(last_states)
        self.code_prior, self.queries = np.concatenate(priors), np.concatenate(queries)
        self.last_tokens = np.array([context[-1] for context in contexts])
        self.copyable = self._copyable(contexts, keys) if engine.parts.pointer else {}

    def _copyable(self, contexts: Texts, keys: tuple[np.ndarray, ...]) -> dict[str, np.ndarray]:
        excluded: np.ndarray = self.contexts.padding.copy()
        excluded[:, 0] = -np.inf
        ids, longest = np.zeros(excluded.shape, np.int64), excluded.shape[1]
        padded = np.zeros((len(contexts), longest, keys[0].shape[1]), np.float32)
        for owner, context in enumerate(contexts):
            ids[owner, : len(context)], padded[owner, : len(context)] = context, keys[owner]
        self.tokens_before = np.roll(ids, 1, axis=1)
        return {
            "ids": ids,
            "keys": np.concatenate(padded).T.copy(),  # of all contexts: scoring them all is cheaper than picking
            "excluded": excluded,
            "by_position": np.array([-1, longest]),
        }

    def begin(self, owners: np.ndarray, codes: np.ndarray, noise: np.ndarray) -> None:
        self.codes, self.branch_of_row = codes, owners
        self.owners, self.states, self.previous = np.arange(len(self.last_states)), self.last_states, self.last_tokens
        self.live, self.places, self.cache = self.contexts, self.owners, self.engine.backbone.empty

    def next_tokens(self) -> NextTokens:
        inputs, coded = {"states": self.states}, np.flatnonzero(self.codes != NO_CODE)
        branches = self.branch_of_row[coded]
        if self.engine.parts.codes:
            inputs |= {"coded": branches, "codes": self.codes[coded]}
        if self.copyable:
            owners, previous = (np.concatenate([each, each[branches]]) for each in (self.owners, self.previous))
            continues = (self.tokens_before[owners] == previous[:, None]).astype(np.float32)
            pairs = np.arange(len(owners)) * len(self.last_states) + owners
            inputs |= self.copyable | {"owners": owners, "pairs": pairs, "continues": continues}
        (table,) = self.engine.token_head(inputs)
        steered = self.branch_of_row.copy()
        steered[coded] = np.arange(len(self.states), len(table))
        return NextTokens(table[:, : len(self.engine.embeddings)], steered, self.branch_of_row)

    def advance(self, rows: np.ndarray, tokens: np.ndarray) -> None:
        embeddings = self.engine.embeddings
        steps = self.branch_of_row[rows] * len(embeddings) + tokens
        distinct = np.array(sorted(set(steps.tolist())))
        parents, self.previous = np.divmod(distinct, len(embeddings))
        self.branch_of_row, self.codes = distinct.searchsorted(steps), self.codes[rows]
        self.owners, self.places = self.owners[parents], self.places[parents]
        if len(going := sorted(set(self.places.tolist()))) <= len(self.live.lengths) // 2:
            self.live, self.places = self.live.select(np.array(going)), np.searchsorted(going, self.places)
        parents *= self.cache is not self.engine.backbone.empty
        self.states, self.cache = self.engine.backbone.extend(
            embeddings[self.previous], self.live, self.places, self.cache, parents
        )

    def fit(self, owner: int, reply_vectors: np.ndarray, replies: Texts = ()) -> np.ndarray:
        if not self.engine.parts.contrast:
            return np.zeros(len(reply_vectors))
        # Not by BLAS, whose threads would go on spinning while the next step needs the cores.
        return np.einsum("rv,v->r", reply_vectors, self.queries[owner]) * contrast_scale(reply_vectors.shape[1])
