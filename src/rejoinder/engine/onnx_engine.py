"""`CausalSystem` and `ActSystem` on ONNX Runtime, with 8-bit weights and without torch."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rejoinder.dialogues.acts import ACTS
from rejoinder.engine.base import NextTokens, Texts, Trie
from rejoinder.engine.onnx_cache import prepared_folder
from rejoinder.engine.onnx_graph import Cores, Graph, Program, Value
from rejoinder.engine.onnx_heads import Parts, context_head, reply_head, token_head
from rejoinder.engine.onnx_layers import Layers
from rejoinder.engine.onnx_llama import Cache, Llama, LlamaGraph, has_llama_shape
from rejoinder.errors import RejoinderError
from rejoinder.model.constants import ACT_EMBEDDINGS, EMBEDDINGS, INTENTS, NO_CODE, contrast_scale
from rejoinder.store.config import ModelConfig
from rejoinder.store.files import wrap_load_errors
from rejoinder.store.folder import Model

_MAX_THREADS = 4  # beyond which a step waits for memory
_WIDTH_PER_THREAD = 128
_NODES_AT_ONCE = 320  # the most nodes of a tree in one pass
_USUAL_WRITTEN = 128  # tokens of all the replies in a batch, for which a cache has room at first
_CONVERSATIONS_KEPT = 8  # with their keys and values, for the next keystroke
_EMBEDDINGS_FILE = "embeddings.npy"


def can_run(config: ModelConfig) -> bool:
    recipe = config.recipe
    is_everyday = recipe.backbone.kind == "causal" and not recipe.latent.gaussian
    has_heads = bool(recipe.has_acts or recipe.latent.codes or recipe.loss.contrastive)
    return is_everyday and has_heads and has_llama_shape(config.architecture)


class OnnxEngine:
    noise_size = 0

    def __init__(self, model: Model, quantised: bool = True) -> None:
        """Without `quantised`, every product is in fp32."""
        recipe = model.config.recipe
        architecture = model.config.architecture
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
        self.cores = Cores(threads, concurrent=self.workers > 1)

        programs, self.embeddings = _load_programs(model, self.parts, quantised, self.cores)
        self.backbone = Llama(programs["backbone"], architecture)
        self.token_head = programs["token_head"]
        self.context_head = programs["context_head"]
        self.reply_head = programs["reply_head"]
        self.act_embeddings = model.weight(ACT_EMBEDDINGS) if recipe.has_acts else None
        self._conversation = lru_cache(_CONVERSATIONS_KEPT)(partial(_Conversation, self))

    def embed(self, tokens: Sequence[int] | np.ndarray) -> np.ndarray:
        return self.embeddings[tokens].astype(np.float32, copy=False)

    def read(self, contexts: Texts) -> "_DecodingState":
        return _DecodingState(self, contexts)

    def tree(self, context: Sequence[int], written: Sequence[int] = ()) -> "_Tree":
        return _Tree(self, self._conversation(tuple(context)), written)

    def encode_replies(self, replies: Texts) -> tuple[np.ndarray, list[int]]:
        lengths = np.array([len(reply) for reply in replies])
        starts = lengths.cumsum() - lengths
        second = np.minimum(lengths - 1, 1)
        before_end = np.maximum(lengths - 2, 0)
        vectors, *code_logits = self.reply_head(
            {
                "embeddings": self.embed(list(chain(*replies))),
                "means": np.diag(1 / lengths).astype(np.float32).repeat(lengths, axis=1),
                "ends": np.stack([starts, starts + second, starts + before_end], axis=1),
            }
        )
        if not code_logits:
            return vectors, [NO_CODE] * len(replies)
        return vectors, code_logits[0].argmax(1).tolist()

    def rng(self, seed: int) -> "_Rng":
        return _Rng(seed)


def _usual_threads(width: int) -> int:
    """A small model's steps are too short to share among threads. OMP_NUM_THREADS sets a limit, as for torch."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    if limit.isdecimal():
        available = int(limit)
    elif hasattr(os, "sched_getaffinity"):
        available = len(os.sched_getaffinity(0))
    else:
        available = os.cpu_count() or 1
    return max(min(available, _MAX_THREADS, width // _WIDTH_PER_THREAD), 1)


def _load_programs(model: Model, parts: Parts, quantised: bool, cores: Cores) -> tuple[dict[str, Program], np.ndarray]:
    """Return the programs by name, and the token embeddings. A model with a cache keeps them on disk."""
    builders: dict[str, Callable[[Layers], list[Value]]] = {
        "token_head": partial(token_head, parts=parts),
        "context_head": partial(context_head, parts=parts),
        "reply_head": partial(reply_head, parts=parts),
        "backbone": lambda layers: LlamaGraph(layers, model.config.architecture).outputs(),
    }
    cores_of = {"token_head": cores, "backbone": cores}  # the other two are too small for several threads

    def graphs() -> Iterator[tuple[str, Graph, list[Value]]]:
        for name, build in builders.items():
            layers = Layers(model.weight, quantised)
            yield name, layers.graph, build(layers)

    def write(folder: Path) -> None:
        # A base model's own weights have fewer digits than fp16 has.
        np.save(folder / _EMBEDDINGS_FILE, model.weight(EMBEDDINGS).astype(np.float16))
        for name, graph, outputs in graphs():
            graph.save(outputs, folder / f"{name}.onnx")

    if model.cache is None or not quantised:
        programs = {name: graph.compile(outputs, cores_of.get(name)) for name, graph, outputs in graphs()}
        return programs, model.weight(EMBEDDINGS)
    try:
        folder = prepared_folder(model.cache, write)
    except OSError as error:
        raise RejoinderError(
            f"The model could not be prepared in {model.cache.parent}: {error}. HF_HOME names another place."
        ) from error
    with wrap_load_errors(str(folder), "Delete it, and it is made again."):
        programs = {name: Program(folder / f"{name}.onnx", cores_of.get(name)) for name in builders}
        return programs, np.load(folder / _EMBEDDINGS_FILE, mmap_mode="r")


class _Rng:
    """Draws the numbers that torch draws from the same seed, so that both engines sample alike."""

    def __init__(self, seed: int) -> None:
        self._twister = np.random.RandomState(seed % 2**32)

    def uniform(self, count: int) -> list[float]:
        """Like torch, it keeps the low 24 bits of each of the Mersenne Twister's numbers."""
        return (np.frombuffer(self._twister.bytes(4 * count), "<u4") % 2**24 / 2**24).tolist()

    def latent(self) -> np.ndarray:
        return np.zeros(0, np.float32)

    def code(self) -> int:
        return NO_CODE


class _DecodingState:
    """Rows that have written the same tokens to the same context are one branch, which the backbone computes once."""

    # Each row has these.
    codes: np.ndarray
    branch_of_row: np.ndarray
    # Each branch has these.
    states: np.ndarray
    previous: np.ndarray  # its last token
    context_index: np.ndarray  # its context
    visible: np.ndarray  # booleans that mark its own tokens and its context's in the cache

    def __init__(self, engine: OnnxEngine, contexts: Texts) -> None:
        self.engine = engine
        engine.cores.users.add(self)
        self.lengths = np.array([len(context) for context in contexts])
        self.is_context = np.arange(self.lengths.max()) < self.lengths[:, None]
        self.cache = engine.backbone.empty_cache(len(contexts), self.lengths.max() + _USUAL_WRITTEN // len(contexts))
        last_states = []
        head_outputs = []
        for index, context in enumerate(contexts):  # one at a time, so that the states stay in the processor's cache
            embeddings = engine.embed(context)
            cache = self.cache if len(contexts) == 1 else self.cache.view(index)
            follows = np.tri(len(context), dtype=bool)
            states, _ = engine.backbone.append(cache, embeddings, np.zeros(len(context), np.int64), follows)
            last_states.append(states[-1])
            head_outputs.append(engine.context_head({"states": states, "embeddings": embeddings}))
        priors, queries, pointer_keys = zip(*head_outputs, strict=True)
        self.last_states = np.stack(last_states)
        self.last_tokens = np.array([context[-1] for context in contexts])
        self.code_prior = np.concatenate(priors)
        self.queries = np.concatenate(queries)  # the contexts' side of the contrastive score
        if engine.parts.pointer:
            self._pointer_inputs = self._copy_source(contexts, pointer_keys)
            self._tokens_before = np.roll(self._pointer_inputs["ids"], 1, axis=1)

    def begin(self, context_index: np.ndarray, codes: np.ndarray, noise: np.ndarray) -> None:
        self.codes = codes
        # At first, each context is one branch.
        self.branch_of_row = context_index
        self.states = self.last_states
        self.previous = self.last_tokens
        self.context_index = np.arange(len(self.last_states))
        self.visible = self.is_context
        self.cache.lengths[:] = self.lengths
        acts = self.engine.act_embeddings
        if acts is not None:
            self._append(np.arange(len(context_index)), codes, len(acts), lambda chosen: acts[chosen])
            self.codes = np.full_like(codes, NO_CODE)  # the backbone has read the act, so nothing is left to steer

    def next_tokens(self) -> NextTokens:
        coded_rows = np.flatnonzero(self.codes != NO_CODE)
        table, *fits = self.run_token_head(
            self.states, self.context_index, self.previous, self.branch_of_row[coded_rows], self.codes[coded_rows]
        )
        steered = self.branch_of_row.copy()
        steered[coded_rows] = np.arange(len(self.states), len(table))
        fit = fits[0][self.branch_of_row, 0] if fits else None
        return NextTokens(table, steered, self.branch_of_row, fit)

    def advance(self, rows: np.ndarray, tokens: np.ndarray) -> None:
        self._append(rows, tokens, len(self.engine.embeddings), self.engine.embed)

    def fit(self, context_index: int, reply_vectors: np.ndarray, replies: Texts = ()) -> np.ndarray:
        if not self.engine.parts.contrast:
            return np.zeros(len(reply_vectors))
        # This avoids BLAS, whose threads would go on spinning while the next step needs the cores.
        products = np.einsum("rv,v->r", reply_vectors, self.queries[context_index])
        return products * contrast_scale(reply_vectors.shape[1])

    def run_token_head(
        self, states: np.ndarray, context_index: np.ndarray, previous: np.ndarray, coded: np.ndarray, codes: np.ndarray
    ) -> list[np.ndarray]:
        """Return the next token's probabilities for each state, and below them for the `coded` ones under `codes`.

        With acts, the fit head's output comes second.
        """
        inputs = {"states": states}
        if self.engine.parts.codes:
            inputs |= {"coded": coded, "codes": codes}
        if self.engine.parts.pointer:
            context_index = np.concatenate([context_index, context_index[coded]])
            previous = np.concatenate([previous, previous[coded]])
            inputs |= self._pointer_inputs
            inputs["context_index"] = context_index
            inputs["pairs"] = np.arange(len(context_index)) * len(self.last_states) + context_index
            inputs["continues"] = (self._tokens_before[context_index] == previous[:, None]).astype(np.float32)
        table, *fits = self.engine.token_head(inputs)
        return [table[:, : len(self.engine.embeddings)], *fits]

    def _copy_source(self, contexts: Texts, keys: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
        """Return those of the pointer's inputs that are the same at every step."""
        excluded = np.where(self.is_context, np.float32(0), np.float32(-np.inf))
        excluded[:, 0] = -np.inf
        count, longest = excluded.shape
        ids = np.zeros((count, longest), np.int64)
        padded_keys = np.zeros((count, longest, keys[0].shape[1]), np.float32)
        for index, context in enumerate(contexts):
            ids[index, : len(context)] = context
            padded_keys[index, : len(context)] = keys[index]
        return {
            "ids": ids,
            "keys": np.concatenate(padded_keys).T.copy(),
            "excluded": excluded,
            "by_position": np.array([-1, longest]),
        }

    def _append(
        self, rows: np.ndarray, tokens: np.ndarray, vocabulary_size: int, embed: Callable[[np.ndarray], np.ndarray]
    ) -> None:
        """Keep these rows and append a token or an act to each."""
        # Each distinct pair of a branch and a token becomes a new branch.
        pairs = self.branch_of_row[rows] * vocabulary_size + tokens
        distinct = np.array(sorted(set(pairs.tolist())))
        parents, self.previous = np.divmod(distinct, vocabulary_size)
        self.branch_of_row = distinct.searchsorted(pairs)
        self.codes = self.codes[rows]
        self.context_index = self.context_index[parents]
        self.states, self.visible = self.engine.backbone.append(
            self.cache, embed(self.previous), self.context_index, self.visible[parents]
        )


class _Written(NamedTuple):
    tokens: tuple[int, ...]
    cache: Cache  # it begins with the context and these tokens, which nothing overwrites


class _Conversation:
    """A context's keys and values, and those of the reply that was last begun to it."""

    def __init__(self, engine: OnnxEngine, context: Sequence[int]) -> None:
        self.state = _DecodingState(engine, [list(context)])
        engine.cores.users.discard(self.state)  # it is at rest between calls
        self.written = _Written((), self.state.cache)


class _Tree:
    """Its trie begins after the written tokens whose keys and values the conversation still has."""

    def __init__(self, engine: OnnxEngine, conversation: _Conversation, written: Sequence[int]) -> None:
        engine.cores.users.add(self)
        self._engine = engine
        self._conversation = conversation
        self._written = tuple(written)
        earlier = conversation.written
        # The last token is always run again, for its state.
        reused = _common_prefix_length(earlier.tokens, self._written[:-1])
        self._trunk = int(conversation.state.lengths[0]) + reused  # the cached tokens, which every node follows
        self._cache = earlier.cache.copy(self._trunk, spare=_USUAL_WRITTEN)
        self._trie = Trie(int(conversation.state.last_tokens[0]))
        self._root = self._trie.add(0, written[reused:])
        self._states = conversation.state.last_states  # one for each node that has been run

    def add(self, parent: int, tokens: Sequence[int]) -> int:
        return self._trie.add(self._root + parent, tokens) - self._root

    def next_tokens(self, nodes: Sequence[int]) -> np.ndarray:
        tokens = np.array(self._trie.tokens)
        is_first_pass = len(self._states) == 1
        self._run_new_nodes(tokens)
        if is_first_pass and self._written:
            self._conversation.written = _Written(self._written, self._cache)
        trie_nodes = self._root + np.array(nodes)
        none = np.zeros(0, np.int64)
        return self._conversation.state.run_token_head(
            self._states[trie_nodes], np.zeros_like(trie_nodes), tokens[trie_nodes], coded=none, codes=none
        )[0]

    def _run_new_nodes(self, tokens: np.ndarray) -> None:
        follows = np.pad(self._trie.ancestry()[:, 1:], ((0, 0), (self._trunk, 0)), constant_values=True)
        for start in range(len(self._states), len(tokens), _NODES_AT_ONCE):
            nodes = slice(start, start + _NODES_AT_ONCE)
            embeddings = self._engine.embed(tokens[nodes])
            context_index = np.zeros(len(embeddings), np.int64)
            states, _ = self._engine.backbone.append(self._cache, embeddings, context_index, follows[nodes])
            self._states = np.concatenate([self._states, states])


def _common_prefix_length(first: Sequence[int], second: Sequence[int]) -> int:
    length = 0
    for ours, theirs in zip(first, second, strict=False):
        if ours != theirs:
            break
        length += 1
    return length
