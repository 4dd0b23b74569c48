"""A backbone of Llama's shape as one graph, which adds tokens to the caches of several contexts.

A context and all the replies to it share one cache, which only grows. A mask says which of its tokens a new one
follows. So reading a context, a step of many replies and a pass over a tree are the same operation.
"""

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from rejoinder.engine.onnx_graph import Buffers, Program, Value
from rejoinder.engine.onnx_layers import Layers, rotate
from rejoinder.model.constants import NETWORK

_HEAD_MULTIPLE = 16  # ONNX Runtime's attention takes no other head sizes, so heads are padded with zeros
_CAPACITY_STEP = 32  # tokens


def has_llama_shape(architecture: Mapping[str, Any]) -> bool:
    is_unusual = any(architecture.get(key) for key in ("attention_bias", "mlp_bias", "use_sliding_window"))
    return (
        architecture.get("model_type") in ("llama", "qwen2")
        and architecture.get("hidden_act") == "silu"
        and (architecture.get("rope_parameters") or {}).get("rope_type") == "default"
        and not is_unusual
    )


class Cache:
    """The keys and values of several contexts, and of whatever has been added to each."""

    def __init__(self, entries: np.ndarray, lengths: np.ndarray) -> None:
        self.entries = entries  # [keys and values of each layer in turn, contexts, key heads, capacity, head size]
        self.lengths = lengths  # [contexts]: the tokens in use. Lowering one forgets the newest
        self.buffers = Buffers(entries)

    @property
    def capacity(self) -> int:
        return self.entries.shape[3]

    def view(self, index: int) -> "Cache":
        """Return one context's part. What is added to it, within its capacity, is added to this cache."""
        return Cache(self.entries[:, index : index + 1], self.lengths[index : index + 1])

    def copy(self, tokens: int, spare: int) -> "Cache":
        """Return a copy of each context's first `tokens`, with room for at least `spare` more."""
        parts, contexts, key_heads, _, head_size = self.entries.shape
        capacity = _rounded_up(tokens + spare, _CAPACITY_STEP)
        entries = np.empty((parts, contexts, key_heads, capacity, head_size), np.float32)
        entries[:, :, :, :tokens] = self.entries[:, :, :, :tokens]
        return Cache(entries, np.minimum(self.lengths, tokens))

    def reserve(self, tokens: int) -> None:
        """Make room for this many more tokens in each context."""
        longest = self.lengths.max()
        if longest + tokens > self.capacity:
            larger = self.copy(longest, spare=max(tokens, self.capacity // 2))
            self.entries = larger.entries
            self.buffers = larger.buffers


class _Shape:
    """The sizes on which the graph and its caller must agree."""

    def __init__(self, architecture: Mapping[str, Any]) -> None:
        self._heads = architecture["num_attention_heads"]
        self._key_heads = architecture["num_key_value_heads"]
        self._head_size = architecture.get("head_dim") or architecture["hidden_size"] // self._heads
        self._padded_head_size = _rounded_up(self._head_size, _HEAD_MULTIPLE)
        self._depth = architecture["num_hidden_layers"]


class Llama(_Shape):
    """Runs the program that `LlamaGraph` describes. Its torch twin is `model.backbones.causal.CausalDecoder`."""

    def __init__(self, program: Program, architecture: Mapping[str, Any]) -> None:
        super().__init__(architecture)
        self._program = program
        self._theta = architecture["rope_parameters"]["rope_theta"]

    def empty_cache(self, contexts: int, tokens: int) -> Cache:
        capacity = _rounded_up(tokens + 1, _CAPACITY_STEP)  # a lone token takes two slots in `append`
        shape = (2 * self._depth, contexts, self._key_heads, capacity, self._padded_head_size)
        return Cache(np.empty(shape, np.float32), np.zeros(contexts, np.int32))

    def append(
        self, cache: Cache, embeddings: np.ndarray, context_index: np.ndarray, follows: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Add tokens, given as embeddings [tokens, width], to the contexts in `context_index`, which must ascend.

        `follows` marks for each token the places in its context's cache of all the tokens before it. They may be new
        ones too. Return the tokens' states, and the same marks with each token's own place added.
        """
        tokens = np.arange(len(embeddings))
        # Attention takes a grid [contexts, slots], in which each context's tokens come first and padding after them.
        slots = tokens - context_index.searchsorted(context_index)
        counts = np.bincount(context_index, minlength=len(cache.lengths)).astype(np.int32)
        slot_count = max(counts.max(), 2)  # a grid of one slot is summed in another order, and so rounds otherwise
        grid = np.zeros((len(counts), slot_count), np.int64)
        grid[context_index, slots] = tokens

        cache.reserve(slot_count)
        total = cache.lengths.max() + slot_count
        visible = np.zeros((len(tokens), total), bool)
        visible[:, : follows.shape[1]] = follows[:, :total]
        visible[tokens, cache.lengths[context_index] + slots] = True
        cache.lengths += counts

        cos, sin = _rope_cos_sin(cache.capacity, self._head_size, self._theta)
        inputs = {
            "embeddings": embeddings,
            "grid": grid,
            "cells": np.stack([context_index, slots], axis=1),
            "positions": (visible.sum(1) - 1)[grid],
            "mask": np.where(visible, np.float32(0), np.float32(-np.inf))[grid][:, None],
            "counts": counts,
            "last_places": cache.lengths - 1,
            "total": np.array(total, np.int32),
            "cos": cos,
            "sin": sin,
        }
        states = np.empty(embeddings.shape, np.float32)
        self._program.run_in_place(inputs, cache.buffers, states)
        return states, visible


class LlamaGraph(_Shape):
    """Writes the graph whose inputs `Llama.append` supplies.

    Its torch twin is `CausalBackbone.states_of`, on transformers' `LlamaModel` or `Qwen2Model`. Unlike the twin's,
    its residual stream is rotated (Ashkboos et al. 2024, QuaRot). That leaves the result as it is, since a norm without
    weights ignores rotation. But no channel then stands out, so one fixed scale turns any normed row into 8 bits.
    """

    def __init__(self, layers: Layers, architecture: Mapping[str, Any]) -> None:
        super().__init__(architecture)
        self._layers = layers
        self._graph = layers.graph
        self._width = architecture["hidden_size"]
        self._epsilon = architecture["rms_norm_eps"]
        self._has_bias = architecture["model_type"] == "qwen2"
        self._ones = self._graph.constant(np.ones(self._width, np.float32))

    def outputs(self) -> list[Value]:
        """Add every layer. Return the last states, followed by the cache."""
        graph = self._graph
        past = [graph.input(f"past{index}") for index in range(2 * self._depth)]
        for name in ("embeddings", "mask", "cos", "sin"):
            graph.input(name)
        for name in ("grid", "cells", "positions"):
            graph.input(name, np.int64)
        for name in ("counts", "last_places", "total"):
            graph.input(name, np.int32)

        rotation = rotate(np.eye(self._width, dtype=np.float32))
        stream = graph("MatMul", "embeddings", rotation)
        normed = graph("RMSNormalization", stream, self._ones, epsilon=self._epsilon)
        present = []
        for index in range(self._depth):
            layer = f"{NETWORK}.model.layers.{index}"
            attended, *keys_and_values = self._attend(normed, layer, *past[2 * index : 2 * index + 2])
            present += keys_and_values
            stream, normed = self._add_and_norm(stream, attended)
            stream, normed = self._add_and_norm(stream, self._feed_forward(normed, layer))
        return [graph("MatMul", normed, rotation.T * self._layers.weight(f"{NETWORK}.model.norm.weight")), *present]

    def _add_and_norm(self, stream: Value, change: Value) -> tuple[Value, Value]:
        operands = (stream, change, self._ones)
        normed, _, _, added = self._graph.node("SkipSimplifiedLayerNormalization", operands, 4, epsilon=self._epsilon)
        return added, normed

    def _attend(self, normed: Value, layer: str, past_keys: Value, past_values: Value) -> list[Value]:
        """Return the change to the stream, and the layer's keys and values."""
        graph = self._graph
        name = f"{layer}.self_attn"
        norm_weight = self._layers.weight(f"{layer}.input_layernorm.weight")
        (joined,) = self._layers.normed_matmuls(normed, [rotate(self._joined_qkv(name, "weight") * norm_weight)])
        if self._has_bias:
            joined = graph("Add", joined, self._joined_qkv(name, "bias"))
        operands = [graph("Gather", joined, "grid"), "", "", past_keys, past_values, "last_places", "total"]
        operands += ["cos", "sin", "positions", "mask", "", "", "", "", "", "counts"]  # "" leaves an operand out
        attended, keys, values = graph.node(
            "GroupQueryAttention",
            operands,
            3,
            num_heads=self._heads,
            kv_num_heads=self._key_heads,
            scale=self._head_size**-0.5,
            do_rotary=1,
            rotary_interleaved=1,
        )
        output_weight = self._by_head(self._layers.weight(f"{name}.o_proj.weight").T, interleaved=False)
        by_token = graph("GatherND", attended, "cells")
        return [self._layers.large_matmul(by_token, rotate(output_weight).T), keys, values]

    def _joined_qkv(self, name: str, parameter: str) -> np.ndarray:
        """Join the weights or the biases of the queries, the keys and the values."""
        parts = [self._by_head(self._layers.weight(f"{name}.{part}_proj.{parameter}"), part != "v") for part in "qkv"]
        return np.concatenate(parts)

    def _by_head(self, channels: np.ndarray, interleaved: bool) -> np.ndarray:
        """Pad each head's channels, which lie along the first axis.

        If `interleaved`, those that the position embedding turns together become neighbours, so padding stays apart.
        """
        other_axes = channels.shape[1:]
        if interleaved:
            channels = channels.reshape(-1, 2, self._head_size // 2, *other_axes).swapaxes(1, 2)
        heads = channels.reshape(-1, self._head_size, *other_axes)
        padded = np.zeros((len(heads), self._padded_head_size, *other_axes), np.float32)
        padded[:, : self._head_size] = heads
        return padded.reshape(-1, *other_axes)

    def _feed_forward(self, normed: Value, layer: str) -> Value:
        graph = self._graph
        norm_weight = self._layers.weight(f"{layer}.post_attention_layernorm.weight")
        gate, up, down = (self._layers.weight(f"{layer}.mlp.{part}_proj.weight") for part in ("gate", "up", "down"))
        gates, ups = self._layers.normed_matmuls(normed, [rotate(gate * norm_weight), rotate(up * norm_weight)])
        activated = graph("QuickGelu", gates, alpha=1.0)  # which is SiLU
        return self._layers.large_matmul(graph("Mul", activated, ups), rotate(down.T).T)


@lru_cache(maxsize=8)
def _rope_cos_sin(positions: int, head_size: int, theta: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the rotary position embedding's two tables, [positions, half a padded head]."""
    frequencies = theta ** (-np.arange(0, _rounded_up(head_size, _HEAD_MULTIPLE), 2) / head_size)
    angles = np.outer(np.arange(positions), frequencies)
    return np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)


def _rounded_up(number: int, multiple: int) -> int:
    return multiple * math.ceil(number / multiple)
