"""A backbone of Llama's shape as one graph, which both reads a context and extends many replies by a token.

A row attends to its own earlier tokens and to its context, whose keys and values are held once for all its rows.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from rejoinder.engine.onnx_graph import Program, Value
from rejoinder.engine.onnx_layers import Layers
from rejoinder.model.constants import NETWORK

Cache = list[np.ndarray]  # the keys and then the values of each layer in turn: [key heads, rows, tokens, head size]


def has_llama_shape(architecture: Mapping[str, Any]) -> bool:
    is_unusual = any(architecture.get(key) for key in ("attention_bias", "mlp_bias", "use_sliding_window"))
    return (
        architecture.get("model_type") in ("llama", "qwen2")
        and architecture.get("hidden_act") == "silu"
        and (architecture.get("rope_parameters") or {}).get("rope_type") == "default"
        and not is_unusual
    )


class Contexts(NamedTuple):
    """The keys and values of several contexts side by side, padded on the right."""

    cache: Cache  # with a row for each context. The last two axes of the keys are swapped
    lengths: np.ndarray  # [contexts]
    padding: np.ndarray  # [contexts, tokens]: 0, or minus infinity

    @classmethod
    def of(cls, caches: Sequence[Cache]) -> "Contexts":
        """Join caches of one row each."""
        lengths = np.array([cache[0].shape[2] for cache in caches])
        longest = int(lengths.max())
        key_heads, _, _, head_size = caches[0][0].shape
        joined = []
        for index in range(0, len(caches[0]), 2):
            keys = np.zeros((key_heads, len(caches), head_size, longest), np.float32)
            values = np.zeros((key_heads, len(caches), longest, head_size), np.float32)
            for row, cache in enumerate(caches):
                length = cache[index].shape[2]
                keys[:, row, :, :length] = cache[index][:, 0].mT
                values[:, row, :length] = cache[index + 1][:, 0]
            joined += [keys, values]
        return cls(joined, lengths, _additive_mask(np.arange(longest) < lengths[:, None]))

    def select(self, rows: np.ndarray) -> "Contexts":
        return Contexts([part.take(rows, axis=1) for part in self.cache], self.lengths[rows], self.padding[rows])


class _Shape:
    """The sizes, and the names of the caches' inputs, on which the graph and its caller must agree."""

    def __init__(self, architecture: Mapping[str, Any]) -> None:
        heads = architecture["num_attention_heads"]
        self._key_heads = architecture["num_key_value_heads"]
        self._heads_per_key = heads // self._key_heads
        self._head_size = architecture.get("head_dim") or architecture["hidden_size"] // heads
        self._depth = architecture["num_hidden_layers"]
        self._own_inputs = [f"own{index}" for index in range(2 * self._depth)]
        self._shared_inputs = [f"shared{index}" for index in range(2 * self._depth)]


class Llama(_Shape):
    """Runs the program that `LlamaGraph` describes. Its torch twin is `model.backbones.causal.CausalDecoder`.

    Each method takes embeddings [tokens, width]. It returns their states, and the cache that now includes them.
    """

    def __init__(self, program: Program, architecture: Mapping[str, Any]) -> None:
        super().__init__(architecture)
        self._program = program
        self.empty = self._zero_cache(tokens=0)
        # This stands in while a context itself is read. Its one token is masked out.
        self._no_context = Contexts.of([self._zero_cache(tokens=1)])._replace(lengths=np.array([0]))

    def read(self, embeddings: np.ndarray) -> tuple[np.ndarray, Cache]:
        """Read one context."""
        length = len(embeddings)
        visible = np.tri(length, length + 1, dtype=bool)
        return self._run_one_row(embeddings, np.arange(length), visible, self._no_context, self.empty)

    def extend(
        self, embeddings: np.ndarray, contexts: Contexts, context_index: np.ndarray, own: Cache, parents: np.ndarray
    ) -> tuple[np.ndarray, Cache]:
        """Add one token to each row. It continues row `parents` of `own`. `context_index` must ascend."""
        written = own[0].shape[2]
        mask = np.zeros((len(context_index), 1, written + 1 + contexts.padding.shape[1]), np.float32)
        mask[:, 0, written + 1 :] = contexts.padding[context_index]
        positions = contexts.lengths[context_index, None] + written
        return self._run(embeddings, positions, mask, contexts, context_index, own, parents)

    def grow(
        self, embeddings: np.ndarray, context: Contexts, own: Cache, visible: np.ndarray
    ) -> tuple[np.ndarray, Cache]:
        """Add many tokens after one context. `visible` [new, own + new] says which others each attends to."""
        length = int(context.lengths[0])
        positions = length - 1 + visible.sum(1)
        with_context = np.pad(visible, ((0, 0), (0, length)), constant_values=True)
        return self._run_one_row(embeddings, positions, with_context, context, own)

    def _zero_cache(self, tokens: int) -> Cache:
        return [np.zeros((self._key_heads, 1, tokens, self._head_size), np.float32)] * (2 * self._depth)

    def _run_one_row(
        self, embeddings: np.ndarray, positions: np.ndarray, visible: np.ndarray, context: Contexts, own: Cache
    ) -> tuple[np.ndarray, Cache]:
        first = np.zeros(1, np.int64)
        mask = _additive_mask(visible).repeat(self._heads_per_key, axis=0)
        return self._run(embeddings, positions[None], mask, context, first, own, first)

    def _run(
        self,
        embeddings: np.ndarray,
        positions: np.ndarray,
        mask: np.ndarray,
        contexts: Contexts,
        context_index: np.ndarray,
        own: Cache,
        parents: np.ndarray,
    ) -> tuple[np.ndarray, Cache]:
        """`positions` is [rows, new tokens]. The columns of `mask` are the row's own tokens and then its context's."""
        rows, new_tokens = positions.shape
        context_count, longest = contexts.padding.shape
        queries = new_tokens * self._heads_per_key
        # Each row gets a cell in a grid [contexts, slots], so that one product serves all the rows of a context.
        slots = np.arange(rows) - context_index.searchsorted(context_index)
        # A step has at least two slots. A product of a single row is summed in another order, and so rounds otherwise.
        slot_count = max(slots.max() + 1, 2 if new_tokens == 1 else 1)
        grid = np.zeros((context_count, slot_count), np.int64)
        grid[context_index, slots] = np.arange(rows)
        states, *cache = self._program(
            {
                **dict(zip(self._own_inputs, own, strict=True)),
                **dict(zip(self._shared_inputs, contexts.cache, strict=True)),
                "embeddings": embeddings,
                "mask": mask,
                "positions": positions,
                "parents": parents,
                "grid": grid,
                "cells": context_index * slot_count + slots,
                # The rest are the shapes for the graph's Reshape nodes, and the sizes for a Split.
                "by_row": np.array([rows, new_tokens, -1]),
                "by_context": np.array([self._key_heads, context_count, slot_count * queries, -1]),
                "by_cell": np.array([self._key_heads, grid.size, queries, -1]),
                "own_and_shared": np.array([own[0].shape[2] + new_tokens, longest]),
            }
        )
        return states, cache


class LlamaGraph(_Shape):
    """Writes the graph whose inputs `Llama._run` supplies.

    Its torch twin is `CausalBackbone.states_of`, on transformers' `LlamaModel` or `Qwen2Model`.
    """

    def __init__(self, layers: Layers, architecture: Mapping[str, Any], positions: int) -> None:
        super().__init__(architecture)
        self._layers = layers
        self._graph = layers.graph
        self._epsilon = architecture["rms_norm_eps"]
        self._has_bias = architecture["model_type"] == "qwen2"
        theta = architecture["rope_parameters"]["rope_theta"]
        frequencies = theta ** (-np.arange(0, self._head_size, 2) / self._head_size)
        angles = np.outer(np.arange(positions), np.tile(frequencies, self._heads_per_key + 1))  # queries and their key
        self._rope_cos = self._graph.constant(np.cos(angles).astype(np.float32))
        self._rope_sin = self._graph.constant(np.sin(angles).astype(np.float32))

    def outputs(self) -> list[Value]:
        """Add every layer. Return the last states, followed by the rows' own cache."""
        graph = self._graph
        for name in (*self._own_inputs, *self._shared_inputs, "embeddings", "mask"):
            graph.input(name)
        for name in ("positions", "parents", "grid", "cells", "by_row", "by_context", "by_cell", "own_and_shared"):
            graph.input(name, np.int64)
        states = "embeddings"
        cache = []
        for index in range(self._depth):
            layer = f"{NETWORK}.model.layers.{index}"
            normed = self._norm(states, f"{layer}.input_layernorm")
            queries, new_keys, new_values = self._project(normed, f"{layer}.self_attn")
            keys = self._extended(self._own_inputs[2 * index], new_keys)
            values = self._extended(self._own_inputs[2 * index + 1], new_values)
            cache += [keys, values]
            attended = self._attend(queries, keys, values, *self._shared_inputs[2 * index : 2 * index + 2])
            output_weight = self._layers.weight(f"{layer}.self_attn.o_proj.weight")
            states = graph("Add", states, self._layers.large_matmul(attended, output_weight, has_outliers=False))
            normed = self._norm(states, f"{layer}.post_attention_layernorm")
            states = graph("Add", states, self._feed_forward(normed, f"{layer}.mlp"))
        return [self._norm(states, f"{NETWORK}.model.norm"), *cache]

    def _norm(self, states: Value, name: str) -> Value:
        return self._graph("RMSNormalization", states, self._layers.weight(f"{name}.weight"), epsilon=self._epsilon)

    def _extended(self, own: Value, new: Value) -> Value:
        """Append new keys or values to those of each row's parent."""
        return self._graph("Concat", self._graph("Gather", own, "parents", axis=1), new, axis=2)

    def _project(self, states: Value, name: str) -> tuple[Value, Value, Value]:
        """Return queries, keys and values as [key heads, rows, tokens, head size].

        Query heads that share a key head count as more tokens.
        """
        graph = self._graph
        joined = self._layers.large_matmul(states, self._joined_qkv(name, "weight"))
        if self._has_bias:
            joined = graph("Add", joined, self._joined_qkv(name, "bias"))
        query_size = self._heads_per_key * self._head_size
        with_positions = graph(
            "RotaryEmbedding",
            graph("Reshape", joined, "by_row"),
            self._rope_cos,
            self._rope_sin,
            "positions",
            num_heads=self._key_heads,
            interleaved=1,
            rotary_embedding_dim=query_size + self._head_size,  # which leaves out the values
        )
        by_head = graph("Transpose", graph("Reshape", with_positions, [0, 0, self._key_heads, -1]), perm=[2, 0, 1, 3])
        queries, keys, values = graph.split(by_head, [query_size, self._head_size, self._head_size], parts=3)
        return graph("Reshape", queries, [0, 0, -1, self._head_size]), keys, values

    def _joined_qkv(self, name: str, parameter: str) -> np.ndarray:
        """Join the three projections' weights or biases. Each key head has its scaled queries, its key and its value.

        Channels that rotate together are made neighbours, so that one rotary embedding serves them all.
        """
        queries = self._layers.weight(f"{name}.q_proj.{parameter}") * self._head_size**-0.5
        keys = self._layers.weight(f"{name}.k_proj.{parameter}")
        values = self._layers.weight(f"{name}.v_proj.{parameter}")
        input_shape = values.shape[1:]  # empty for a bias

        def interleaved(part: np.ndarray) -> np.ndarray:
            return part.reshape(-1, 2, self._head_size // 2, *input_shape).swapaxes(1, 2)

        parts = [interleaved(queries), interleaved(keys), values]
        by_key_head = [part.reshape(self._key_heads, -1, *input_shape) for part in parts]
        return np.concatenate(by_key_head, axis=1).reshape(-1, *input_shape)

    def _attend(self, queries: Value, keys: Value, values: Value, shared_keys: Value, shared_values: Value) -> Value:
        """Return [rows * tokens, heads * head size]. The torch twin is `SharedContext.attend`."""
        graph = self._graph
        own_scores = graph("FusedMatMul", queries, keys, transB=1)
        shared_scores = self._times_context(queries, shared_keys)
        weights = graph("Softmax", graph("Add", graph("Concat", own_scores, shared_scores, axis=3), "mask"))
        on_own, on_shared = graph.split(weights, "own_and_shared")
        mixed = graph("Add", graph("MatMul", on_own, values), self._times_context(on_shared, shared_values))
        by_token = graph("Reshape", mixed, [self._key_heads, -1, self._heads_per_key * self._head_size])
        return graph("Reshape", graph("Transpose", by_token, perm=[1, 0, 2]), [0, -1])

    def _times_context(self, per_row: Value, per_context: Value) -> Value:
        """Multiply each row by its context's matrices without copying those, as `SharedContext._times_context` does."""
        graph = self._graph
        by_context = graph("Reshape", graph("Gather", per_row, "grid", axis=1), "by_context")
        by_cell = graph("Reshape", graph("MatMul", by_context, per_context), "by_cell")
        return graph("Gather", by_cell, "cells", axis=1)

    def _feed_forward(self, states: Value, name: str) -> Value:
        graph = self._graph
        gate, up, down = (self._layers.weight(f"{name}.{part}_proj.weight") for part in ("gate", "up", "down"))
        gates, ups = graph.split(self._layers.large_matmul(states, np.concatenate([gate, up])), [len(gate), len(up)])
        activated = graph("QuickGelu", gates, alpha=1.0)  # which is SiLU
        return self._layers.large_matmul(graph("Mul", activated, ups), down)


def _additive_mask(visible: np.ndarray) -> np.ndarray:
    return np.where(visible, np.float32(0), np.float32(-np.inf))
