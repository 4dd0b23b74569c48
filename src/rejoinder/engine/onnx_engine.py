"""The everyday system on ONNX Runtime, with 8-bit weights and without torch."""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import chain, takewhile
from operator import eq
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

import numpy as np
from filelock import FileLock

from rejoinder.dialogues.acts import ACTS
from rejoinder.engine.base import TREE_DEPTH, NextTokens, Texts, Trie
from rejoinder.engine.onnx_graph import Cores, Graph, Layers, Program, Value
from rejoinder.engine.onnx_heads import Parts, context_head, reply_head, token_head
from rejoinder.engine.onnx_llama import Cache, Contexts, Llama, LlamaGraph, has_llama_shape
from rejoinder.errors import RejoinderError
from rejoinder.model.constants import ACT_EMBEDDINGS, EMBEDDINGS, INTENTS, NO_CODE, contrast_scale
from rejoinder.store.config import ModelConfig
from rejoinder.store.files import wrap_load_errors
from rejoinder.store.folder import Model

# A bundled model's 8-bit graphs, kept on disk so that only its first start has to make them.


def prepared(cache: Path, write: Callable[[Path], None]) -> Path:
    """The folder that `write` has filled, now or in an earlier run. `cache` is named after the model's weights.

    What other weights or another engine left beside it is removed, since each can take over a gigabyte.
    """
    folder = cache.with_name(f"{cache.name}-{_engine_checksum():08x}")
    if folder.is_dir():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.parent / "lock"):
        if not folder.is_dir():  # another process may have been quicker
            for stale in folder.parent.glob("*/"):
                shutil.rmtree(stale, ignore_errors=True)
            draft = folder.with_name("partial")
            draft.mkdir()
            try:
                write(draft)
                draft.rename(folder)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
    return folder


def _engine_checksum() -> int:
    return crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))


_MAX_THREADS = 4  # beyond which a step waits for memory
_WIDTH_PER_THREAD = 128
_NODES_AT_ONCE = 320  # of a tree
_CONVERSATIONS_KEPT = 8  # with their keys and values, for the next keystroke
_EMBEDDINGS_FILE = "embeddings.npy"


def can_run(config: ModelConfig) -> bool:
    recipe = config.recipe
    is_everyday = recipe.backbone.kind == "causal" and not recipe.latent.gaussian
    has_heads = bool(recipe.has_acts or recipe.latent.codes or recipe.loss.contrastive)
    return is_everyday and has_heads and has_llama_shape(config.architecture)


def _usual_threads(width: int) -> int:
    """A small model's steps are too short to share out. OMP_NUM_THREADS sets a limit, as it does for torch."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(min(int(limit) if limit.isdecimal() else cores, _MAX_THREADS, width // _WIDTH_PER_THREAD), 1)


def _compiled(model: Model, parts: Parts, rounded: bool, cores: Cores) -> tuple[dict[str, Program], np.ndarray]:
    """The programs by name, and the token embeddings."""
    limits = model.config.recipe.backbone
    # ONNX Runtime's rotation wants a position for each token of a pass, even where they share some.
    positions = max(limits.context_tokens + limits.reply_tokens + TREE_DEPTH, _NODES_AT_ONCE)
    builders: dict[str, Callable[[Layers], list[Value]]] = {
        "token_head": partial(token_head, parts=parts),
        "context_head": partial(context_head, parts=parts),
        "reply_head": partial(reply_head, parts=parts),
        "backbone": lambda layers: LlamaGraph(layers, model.config.architecture, positions).outputs(),
    }
    threads = {"token_head": cores, "backbone": cores}  # the others are too small to share out

    def graphs() -> Iterator[tuple[str, Graph, list[Value]]]:
        for name, build in builders.items():
            layers = Layers(model.weight, rounded, rotated=bool(limits.base))
            yield name, layers.graph, build(layers)

    def write(folder: Path) -> None:
        np.save(folder / _EMBEDDINGS_FILE, model.weight(EMBEDDINGS).astype(np.float16))  # a base has fewer digits
        for name, graph, outputs in graphs():
            graph.save(outputs, folder / f"{name}.onnx")

    if model.cache is None or not rounded:
        programs = {name: graph.compile(outputs, threads.get(name)) for name, graph, outputs in graphs()}
        return programs, model.weight(EMBEDDINGS)
    try:
        folder = prepared(model.cache, write)
    except OSError as error:
        raise RejoinderError(
            f"The model could not be prepared in {model.cache.parent}: {error}. HF_HOME names another place."
        ) from error
    with wrap_load_errors(str(folder), "Delete it, and it is made again."):
        programs = {name: Program(folder / f"{name}.onnx", threads.get(name)) for name in builders}
        return programs, np.load(folder / _EMBEDDINGS_FILE, mmap_mode="r")


class OnnxEngine:
    noise_size = 0

    def __init__(self, model: Model, rounded: bool = True) -> None:
        recipe, architecture = model.config.recipe, model.config.architecture
        self.parts = Parts(
            codes=recipe.latent.codes > 0,
            acts=recipe.has_acts,
            contrast=recipe.has_acts or recipe.loss.contrastive > 0,
            pointer=recipe.backbone.copying,
        )
        self.code_count = len(ACTS) if recipe.has_acts else recipe.latent.codes
        self.intents: list[int] = model.weight(INTENTS).tolist() if self.parts.codes else []
        threads = _usual_threads(architecture["hidden_size"])
        # Batches side by side need a second copy of the weights, which the larger models cannot afford.
        self.workers = 1 if recipe.has_acts else threads
        self.cores = Cores(threads, shares_out=self.workers > 1)
        programs, self.embeddings = _compiled(model, self.parts, rounded, self.cores)
        self.token_head, self.backbone = programs["token_head"], Llama(programs["backbone"], architecture)
        self.context_head, self.reply_head = programs["context_head"], programs["reply_head"]
        self.act_embeddings = model.weight(ACT_EMBEDDINGS) if recipe.has_acts else None
        self._conversation = lru_cache(_CONVERSATIONS_KEPT)(lambda context: _Conversation(self, context))

    def embed(self, tokens: Sequence[int] | np.ndarray) -> np.ndarray:
        return self.embeddings[tokens].astype(np.float32, copy=False)

    def read(self, contexts: Texts) -> "_DecodingState":
        return _DecodingState(self, contexts)

    def tree(self, context: Sequence[int], written: Sequence[int] = ()) -> "_Tree":
        return _Tree(self, self._conversation(tuple(context)), written)

    def encode_replies(self, replies: Texts) -> tuple[np.ndarray, list[int]]:
        lengths = np.array([len(reply) for reply in replies])
        offsets = np.stack([0 * lengths, np.minimum(lengths - 1, 1), np.maximum(lengths - 2, 0)], axis=1)
        vectors, *logits = self.reply_head(
            {
                "embeddings": self.embed(list(chain(*replies))),
                "means": np.diag(1 / lengths).astype(np.float32).repeat(lengths, axis=1),
                "ends": (lengths.cumsum() - lengths)[:, None] + offsets,
            }
        )
        return vectors, logits[0].argmax(1).tolist() if logits else [NO_CODE] * len(replies)

    def rng(self, seed: int) -> "_Rng":
        return _Rng(seed)


class _Rng:
    """The numbers that torch draws from this seed, so that both engines sample alike."""

    def __init__(self, seed: int) -> None:
        self._twister = np.random.RandomState(seed % 2**32)

    def uniform(self, count: int) -> list[float]:
        return (np.frombuffer(self._twister.bytes(4 * count), "<u4") % 2**24 / 2**24).tolist()

    def latent(self) -> np.ndarray:
        return np.zeros(0, np.float32)

    def code(self) -> int:
        return NO_CODE


class _DecodingState:
    """Rows that have written the same tokens so far are one branch, which the backbone computes once."""

    def __init__(self, engine: OnnxEngine, contexts: Texts) -> None:
        self.engine, caches, found = engine, [], []
        engine.cores.users.add(self)
        for context in contexts:  # one at a time, so that no work goes to padding
            embeddings = engine.embed(context)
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
        if (acts := self.engine.act_embeddings) is not None:
            self._append(np.arange(len(owners)), codes, len(acts), acts.__getitem__)
            self.codes = np.full_like(codes, NO_CODE)  # nothing is left to steer

    def next_tokens(self) -> NextTokens:
        coded = np.flatnonzero(self.codes != NO_CODE)
        table, *fits = self.head(self.states, self.owners, self.previous, self.branch_of_row[coded], self.codes[coded])
        steered = self.branch_of_row.copy()
        steered[coded] = np.arange(len(self.states), len(table))
        fit = fits[0][self.branch_of_row, 0] if fits else None
        return NextTokens(table[:, : len(self.engine.embeddings)], steered, self.branch_of_row, fit)

    def head(
        self, states: np.ndarray, owners: np.ndarray, previous: np.ndarray, coded: np.ndarray, codes: np.ndarray
    ) -> list[np.ndarray]:
        """The token head's outputs for some branches, and then for the `coded` ones among them under their codes."""
        inputs = {"states": states}
        if self.engine.parts.codes:
            inputs |= {"coded": coded, "codes": codes}
        if self.copyable:
            owners, previous = (np.concatenate([each, each[coded]]) for each in (owners, previous))
            continues = (self.tokens_before[owners] == previous[:, None]).astype(np.float32)
            pairs = np.arange(len(owners)) * len(self.last_states) + owners
            inputs |= self.copyable | {"owners": owners, "pairs": pairs, "continues": continues}
        return self.engine.token_head(inputs)

    def advance(self, rows: np.ndarray, tokens: np.ndarray) -> None:
        self._append(rows, tokens, len(self.engine.embeddings), self.engine.embed)

    def _append(
        self, rows: np.ndarray, tokens: np.ndarray, choices: int, embed: Callable[[np.ndarray], np.ndarray]
    ) -> None:
        steps = self.branch_of_row[rows] * choices + tokens
        distinct = np.array(sorted(set(steps.tolist())))
        parents, self.previous = np.divmod(distinct, choices)
        self.branch_of_row, self.codes = distinct.searchsorted(steps), self.codes[rows]
        self.owners, self.places = self.owners[parents], self.places[parents]
        if len(going := sorted(set(self.places.tolist()))) <= len(self.live.lengths) // 2:
            self.live, self.places = self.live.select(np.array(going)), np.searchsorted(going, self.places)
        if self.cache is self.engine.backbone.empty:  # which has one row for all
            parents = np.zeros_like(parents)
        self.states, self.cache = self.engine.backbone.extend(
            embed(self.previous), self.live, self.places, self.cache, parents
        )

    def fit(self, owner: int, reply_vectors: np.ndarray, replies: Texts = ()) -> np.ndarray:
        if not self.engine.parts.contrast:
            return np.zeros(len(reply_vectors))
        # Not by BLAS, whose threads would go on spinning while the next step needs the cores.
        return np.einsum("rv,v->r", reply_vectors, self.queries[owner]) * contrast_scale(reply_vectors.shape[1])


class _Written(NamedTuple):
    tokens: tuple[int, ...]
    cache: Cache


class _Conversation:
    """A context's keys and values, and those of the reply that was last begun to it."""

    def __init__(self, engine: OnnxEngine, context: Sequence[int]) -> None:
        self.reading = _DecodingState(engine, [list(context)])
        engine.cores.users.discard(self.reading)  # it is at rest between calls
        self.written = _Written((), engine.backbone.empty)


class _Tree:
    def __init__(self, engine: OnnxEngine, conversation: _Conversation, written: Sequence[int]) -> None:
        engine.cores.users.add(self)
        self._engine, self._conversation, self._written = engine, conversation, tuple(written)
        earlier = conversation.written
        # The last token is run again, for its state.
        self._reused = sum(1 for _ in takewhile(bool, map(eq, earlier.tokens, self._written[:-1])))
        self._cache = [part[:, :, : self._reused] for part in earlier.cache]
        self._trie = Trie(int(conversation.reading.last_tokens[0]))
        self._root = self._trie.add(0, written[self._reused :])
        self._states = conversation.reading.last_states  # of the nodes that have been run

    def add(self, parent: int, tokens: Sequence[int]) -> int:
        return self._trie.add(self._root + parent, tokens) - self._root

    def next_tokens(self, nodes: Sequence[int]) -> np.ndarray:
        engine, reading, tokens = self._engine, self._conversation.reading, np.array(self._trie.tokens)
        is_first = len(self._states) == 1
        visible = np.pad(self._trie.ancestry()[:, 1:], ((0, 0), (self._reused, 0)), constant_values=True)
        for start in range(len(self._states), len(tokens), _NODES_AT_ONCE):
            new = slice(start, start + _NODES_AT_ONCE)
            seen = visible[new, : self._reused + new.stop - 1]
            states, self._cache = engine.backbone.grow(engine.embed(tokens[new]), reading.contexts, self._cache, seen)
            self._states = np.concatenate([self._states, states])
        if is_first and self._written:
            kept = [part[:, :, : len(self._written)].copy() for part in self._cache]
            self._conversation.written = _Written(self._written, kept)
        places, none = self._root + np.array(nodes), np.zeros(0, np.int64)
        table = reading.head(self._states[places], np.zeros_like(places), tokens[places], none, none)[0]
        return table[:, : len(engine.embeddings)]
