"""What `CausalSystem` and `ActSystem` add to their backbone, as graphs for a context, a token and replies."""

from typing import NamedTuple

import numpy as np

from rejoinder.engine.onnx_graph import Layers, Value, scalar
from rejoinder.model.constants import (
    ACT_RECOGNISER,
    INTENTS,
    NETWORK,
    POINTER_BIAS,
    POINTER_BONUS,
    POINTER_KEY_SIZE,
    UNUSED,
)

_POINTER, _STEERING = "backbone.pointer", "kinds.steering"


class Parts(NamedTuple):
    codes: bool  # clusters, which steer the last state
    acts: bool
    contrast: bool
    pointer: bool


def context_head(layers: Layers, parts: Parts) -> list[Value]:
    """From a context's states and embeddings to p(code), its side of the contrastive score, and the pointer's keys."""
    graph = layers.graph
    states, embeddings = graph.input("states"), graph.input("embeddings")
    last = graph("Gather", states, [-1])
    prior, query, keys = (graph("Slice", rows, [0], [0], [1]) for rows in (last, last, states))
    if parts.codes:
        hidden = layers.activation(layers.norm_linear(last, "kinds.prior.network"))
        prior = graph("Softmax", _of_used_codes(layers, layers.linear(hidden, "kinds.prior.network.3")))
    if parts.acts:
        prior = graph("Softmax", layers.norm_linear(last, "acts.prior"))
    if parts.contrast:
        query = layers.norm_linear(last, "contrast.project")
    if parts.pointer:
        known_by = graph("Pad", states, [1, 0, -1, 0]), layers.norm(embeddings, f"{_POINTER}.embedding_norm")
        keys = layers.linear(graph("Concat", *known_by, axis=1), f"{_POINTER}.key")
    return [prior, query, keys]


def token_head(layers: Layers, parts: Parts) -> list[Value]:
    """Probabilities of the next token for each state, and then for each of the `coded` ones under its code.

    With a pointer, further columns follow the vocabulary's. Cutting them off here would copy the table.
    With acts, the fit head's output for each state comes second.
    """
    graph, states = layers.graph, layers.graph.input("states")
    if parts.codes:
        coded, codes = graph("Gather", states, graph.input("coded", np.int64)), graph.input("codes", np.int64)
        states = graph("Concat", states, _steered(layers, coded, codes), axis=0)
    logits = layers.large(states, vocabulary := layers.weight(f"{NETWORK}.lm_head.weight"))
    if parts.acts:
        return [graph("Softmax", logits), layers.norm_linear(states, "fit_head")]
    if not parts.pointer:
        return [graph("Softmax", logits)]
    owners = graph.input("owners", np.int64)
    ids = graph("Gather", graph.input("ids", np.int64), owners)
    both = graph("Softmax", graph("Concat", logits, _pointer_scores(layers, states, owners), axis=1))
    copied = graph("Slice", both, [len(vocabulary)], [np.iinfo(np.int64).max], [1])
    return [graph("ScatterElements", both, ids, copied, axis=1, reduction="add")]


def _steered(layers: Layers, states: Value, codes: Value) -> Value:
    graph, weight = layers.graph, layers.weight
    read = layers.large(layers.norm(states, f"{_STEERING}.read.0"), weight(f"{_STEERING}.read.1.weight"))
    gates = graph("Gather", weight(f"{_STEERING}.gates.weight") + weight(f"{_STEERING}.read.1.bias"), codes)
    written = layers.large(layers.activation(graph("Add", read, gates)), weight(f"{_STEERING}.write.weight"))
    return graph("Sum", states, graph("Gather", weight(f"{_STEERING}.shifts.weight"), codes), written)


def _pointer_scores(layers: Layers, states: Value, owners: Value) -> Value:
    graph, weight = layers.graph, layers.weight(f"{_POINTER}.query.weight")
    scales = np.array([POINTER_KEY_SIZE**-0.5] * POINTER_KEY_SIZE + [1, 1], np.float32)
    offsets = np.array([0] * POINTER_KEY_SIZE + [POINTER_BIAS, POINTER_BONUS], np.float32)
    projected = graph("Gemm", states, weight.T * scales, layers.weight(f"{_POINTER}.query.bias") * scales + offsets)
    queries, bias, bonus = graph.split(projected, [POINTER_KEY_SIZE, 1, 1], parts=3)
    excluded = graph("Gather", graph.input("excluded"), owners)
    on_all = graph("Reshape", graph("MatMul", queries, graph.input("keys")), graph.input("by_position", np.int64))
    scores = graph("Gather", on_all, graph.input("pairs", np.int64))
    return graph("Sum", scores, bias, graph("Mul", bonus, graph.input("continues")), excluded)


def reply_head(layers: Layers, parts: Parts) -> list[Value]:
    """From the embeddings of replies' tokens, one reply after another, to a vector and the codes' logits for each."""
    graph = layers.graph
    tokens = layers.activation(layers.norm_linear(graph.input("embeddings"), "reply_encoder.token"))
    ends = graph("Reshape", graph("Gather", tokens, graph.input("ends", np.int64)), [0, -1])
    joined = graph("Concat", graph("MatMul", graph.input("means"), tokens), ends, axis=1)
    vectors = layers.norm(layers.activation(layers.linear(joined, "reply_encoder.whole.0")), "reply_encoder.whole.2")
    if parts.acts:
        return [vectors, layers.linear(vectors, ACT_RECOGNISER)]
    if parts.codes:
        return [vectors, _of_used_codes(layers, layers.linear(vectors, "kinds.recogniser"))]
    return [vectors]


def _of_used_codes(layers: Layers, logits: Value) -> Value:
    is_used = layers.weight(INTENTS) != UNUSED
    return layers.graph("Where", is_used, logits, scalar(-np.inf))
