"""A backbone of Llama's shape as one graph, which both reads a context and extends many replies by a token.

A row attends to its own earlier tokens and to its context, whose keys and values are held once for all its rows.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from rejoinder.engine.onnx_graph import Layers, Program, Value
from rejoinder.model.constants import NETWORK

Cache = list[np.ndarray]  # keys, then values, for each layer in turn: [key heads, rows, tokens, size]


def has_llama_shape(architecture: Mapping[str, Any]) -> bool:
    unusual = any(architecture.get(key) for key in ("attention_bias", "mlp_bias", "use_sliding_window"))
    return (
        architecture.get("model_type") in ("llama", "qwen2")
        and architecture.get("hidden_act") == "silu"
        and (architecture.get("rope_parameters") or {}).get("rope_type") == "default"
        and not unusual
    )


class Contexts(NamedTuple):
    """Several side by side, padded on the right. Keys are transposed."""

    cache: Cache
    lengths: np.ndarray
    padding: np.ndarray  # [contexts, tokens]: 0, or minus infinity

    @classmethod
    def of(cls, caches: Sequence[Cache]) -> "Contexts":
        lengths = np.array([cache[0].shape[2] for cache in caches])
        (key_heads, _, _, size), longest, joined = caches[0][0].shape, int(lengths.max()), []
        for index, parts in enumerate(zip(*caches, strict=True)):
            are_keys = index % 2 == 0
            joined.append(np.zeros((key_heads, len(parts), *(longest, size)[:: -1 if are_keys else 1]), np.float32))
            for place, part in enumerate(parts):
                (joined[-1].mT if are_keys else joined[-1])[:, place, : part.shape[2]] = part[:, 0]
        return cls(joined, lengths, _mask(np.arange(longest) < lengths[:, None]))

    def select(self, places: np.ndarray) -> "Contexts":
        return Contexts([part.take(places, axis=1) for part in self.cache], self.lengths[places], self.padding[places])


class _Shape:
    def __init__(self, architecture: Mapping[str, Any]) -> None:
        self._heads, self._key_heads = architecture["num_attention_heads"], architecture["num_key_value_heads"]
        self._size = architecture.get("head_dim") or architecture["hidden_size"] // self._heads
        self._depth = architecture["num_hidden_layers"]
        self._own, self._shared = ([f"{kind}{i}" for i in range(2 * self._depth)] for kind in ("own", "shared"))


class Llama(_Shape):
    """Runs the program that `LlamaGraph` describes."""

    def __init__(self, program: Program, architecture: Mapping[str, Any]) -> None:
        super().__init__(architecture)
        self._program, depth = program, self._depth
        self.empty: Cache = [np.zeros((self._key_heads, 1, 0, self._size), np.float32)] * (2 * depth)
        one_token = Contexts.of([[np.zeros((self._key_heads, 1, 1, self._size), np.float32)] * (2 * depth)])
        self._no_context = one_token._replace(lengths=np.array([0]))

    def read(self, embeddings: np.ndarray) -> tuple[np.ndarray, Cache]:
        """One context's states, and its keys and values."""
        first, width = np.zeros(1, np.int64), len(embeddings)
        mask = _mask(np.tri(width, width + 1, dtype=bool)).repeat(self._heads // self._key_heads, axis=0)
        return self._run(embeddings, np.arange(width)[None], mask, self._no_context, first, self.empty, first)

    def extend(
        self, embeddings: np.ndarray, contexts: Contexts, owners: np.ndarray, own: Cache, parents: np.ndarray
    ) -> tuple[np.ndarray, Cache]:
        """A token for each row, which continues a row of `own` and belongs to a context. Owners must ascend."""
        written = own[0].shape[2]
        mask = np.zeros((len(owners), 1, written + 1 + contexts.padding.shape[1]), np.float32)
        mask[:, 0, written + 1 :] = contexts.padding[owners]
        return self._run(embeddings, contexts.lengths[owners, None] + written, mask, contexts, owners, own, parents)

    def grow(
        self, embeddings: np.ndarray, context: Contexts, own: Cache, visible: np.ndarray
    ) -> tuple[np.ndarray, Cache]:
        """Many tokens after one context. Each attends to those, of `own` and new, that are `visible` to it."""
        first, length = np.zeros(1, np.int64), int(context.lengths[0])
        mask = _mask(np.pad(visible, ((0, 0), (0, length)), constant_values=True))
        mask = mask.repeat(self._heads // self._key_heads, axis=0)
        return self._run(embeddings, length - 1 + visible.sum(1)[None], mask, context, first, own, first)

    def _run(
        self,
        embeddings: np.ndarray,
        positions: np.ndarray,
        mask: np.ndarray,
        contexts: Contexts,
        owners: np.ndarray,
        own: Cache,
        parents: np.ndarray,
    ) -> tuple[np.ndarray, Cache]:
        (rows, width), (count, longest) = positions.shape, contexts.padding.shape
        slots = np.arange(rows) - owners.searchsorted(owners)
        grid = np.zeros((count, max(slots.max() + 1, 2 if width == 1 else 1)), np.int64)  # one row is summed otherwise
        grid[owners, slots] = np.arange(rows)
        queries = width * self._heads // self._key_heads
        states, *cache = self._program(
            {
                **dict(zip(self._own, own, strict=True)),
                **dict(zip(self._shared, contexts.cache, strict=True)),
                "embeddings": embeddings,
                "mask": mask,
                "positions": positions,
                "parents": parents,
                "grid": grid,
                "cells": owners * grid.shape[1] + slots,
                "by_row": np.array([rows, width, -1]),
                "by_context": np.array([self._key_heads, count, grid.shape[1] * queries, -1]),
                "by_cell": np.array([self._key_heads, grid.size, queries, -1]),
                "own_and_shared": np.array([own[0].shape[2] + width, longest]),
            }
        )
        return states, cache


class LlamaGraph(_Shape):
    def __init__(self, layers: Layers, architecture: Mapping[str, Any], positions: int) -> None:
        super().__init__(architecture)
        self._layers, self._epsilon = layers, architecture["rms_norm_eps"]
        self._has_bias = architecture["model_type"] == "qwen2"
        rates = architecture["rope_parameters"]["rope_theta"] ** (-np.arange(0, self._size, 2) / self._size)
        angles = np.outer(np.arange(positions), np.tile(rates, self._heads // self._key_heads + 1))
        self._turns = [layers.graph.constant(turn(angles).astype(np.float32)) for turn in (np.cos, np.sin)]

    def outputs(self) -> list[Value]:
        graph = self._layers.graph
        for name in (*self._own, *self._shared, "embeddings", "mask"):
            graph.input(name)
        for name in ("positions", "parents", "grid", "cells", "by_row", "by_context", "by_cell", "own_and_shared"):
            graph.input(name, np.int64)
        states, cache = "embeddings", []
        for index in range(self._depth):
            layer = f"{NETWORK}.model.layers.{index}"
            normed = self._norm(states, f"{layer}.input_layernorm")
            queries, *new = self._project(normed, f"{layer}.self_attn")
            for own, part in zip(self._own[2 * index :], new, strict=False):
                cache.append(graph("Concat", graph("Gather", own, "parents", axis=1), part, axis=2))
            attended = self._attend(queries, cache[-2:], self._shared[2 * index : 2 * index + 2])
            output = self._layers.weight(f"{layer}.self_attn.o_proj.weight")
            states = graph("Add", states, self._layers.large(attended, output, has_outliers=False))
            normed = self._norm(states, f"{layer}.post_attention_layernorm")
            states = graph("Add", states, self._feed_forward(normed, f"{layer}.mlp"))
        return [self._norm(states, f"{NETWORK}.model.norm"), *cache]

    def _norm(self, states: Value, name: str) -> Value:
        scale = self._layers.weight(f"{name}.weight")
        return self._layers.graph("RMSNormalization", states, scale, epsilon=self._epsilon)

    def _project(self, states: Value, name: str) -> tuple[Value, Value, Value]:
        """Queries, keys and values as [key heads, rows, tokens, size]. Heads that share a key count as more tokens."""
        graph, key_heads, size = self._layers.graph, self._key_heads, self._size
        joined = self._layers.large(states, self._joined(name, "weight"))
        if self._has_bias:
            joined = graph("Add", joined, self._joined(name, "bias"))
        sizes = [self._heads // key_heads * size, size, size]
        turning = {"num_heads": key_heads, "interleaved": 1, "rotary_embedding_dim": sum(sizes[:2])}
        turned = graph("RotaryEmbedding", graph("Reshape", joined, "by_row"), *self._turns, "positions", **turning)
        by_head = graph("Transpose", graph("Reshape", turned, [0, 0, key_heads, -1]), perm=[2, 0, 1, 3])
        queries, keys, values = graph.split(by_head, sizes, parts=3)
        return graph("Reshape", queries, [0, 0, -1, size]), keys, values

    def _joined(self, name: str, kind: str) -> np.ndarray:
        """For each key head: its queries, already scaled, then itself, then its values.

        Channels that turn together are made neighbours, so that one rotation serves them all.
        """
        queries, keys, values = (self._layers.weight(f"{name}.{part}_proj.{kind}") for part in "qkv")
        rest = values.shape[1:]
        paired = (
            part.reshape(-1, 2, self._size // 2, *rest).swapaxes(1, 2) for part in (queries * self._size**-0.5, keys)
        )
        groups = [part.reshape(self._key_heads, -1, *rest) for part in (*paired, values)]
        return np.concatenate(groups, axis=1).reshape(-1, *rest)

    def _attend(self, queries: Value, own: Sequence[Value], shared: Sequence[Value]) -> Value:
        graph = self._layers.graph
        scores = graph("FusedMatMul", queries, own[0], transB=1), self._times_shared(queries, shared[0])
        weights = graph("Softmax", graph("Add", graph("Concat", *scores, axis=3), "mask"))
        on_own, on_shared = graph.split(weights, "own_and_shared")
        mixed = graph("Add", graph("MatMul", on_own, own[1]), self._times_shared(on_shared, shared[1]))
        by_token = graph("Reshape", mixed, [self._key_heads, -1, self._heads // self._key_heads * self._size])
        return graph("Reshape", graph("Transpose", by_token, perm=[1, 0, 2]), [0, -1])

    def _times_shared(self, per_row: Value, per_context: Value) -> Value:
        """Multiply each row by its context's matrices without copying those."""
        graph = self._layers.graph
        gathered = graph("Reshape", graph("Gather", per_row, "grid", axis=1), "by_context")
        return graph("Gather", graph("Reshape", graph("MatMul", gathered, per_context), "by_cell"), "cells", axis=1)

    def _feed_forward(self, states: Value, name: str) -> Value:
        graph = self._layers.graph
        gate, up, down = (self._layers.weight(f"{name}.{part}_proj.weight") for part in ("gate", "up", "down"))
        gates, ups = graph.split(self._layers.large(states, np.concatenate([gate, up])), [len(gate), len(up)])
        return self._layers.large(graph("Mul", graph("QuickGelu", gates, alpha=1.0), ups), down)


def _mask(visible: np.ndarray) -> np.ndarray:
    return np.where(visible, np.float32(0), np.float32(-np.inf))
