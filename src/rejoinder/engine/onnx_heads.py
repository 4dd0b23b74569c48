"""What `CausalSystem` and `ActSystem` add to their backbone, as graphs for a context, for a token and for replies.

Each function names its torch twins, which are in `rejoinder.model`. A number in a weight's name is the layer's place
in the twin's `Sequential`.
"""

from typing import NamedTuple

import numpy as np

from rejoinder.engine.onnx_graph import Graph, Value, scalar
from rejoinder.engine.onnx_layers import Layers
from rejoinder.model.constants import (
    ACT_RECOGNISER,
    INTENTS,
    NETWORK,
    POINTER_BIAS,
    POINTER_BONUS,
    POINTER_KEY_SIZE,
    UNUSED,
)

_POINTER = "backbone.pointer"
_STEERING = "kinds.steering"


class Parts(NamedTuple):
    """The optional parts that a system has."""

    codes: bool  # clusters, which steer the last state
    acts: bool
    contrast: bool
    pointer: bool


def context_head(layers: Layers, parts: Parts) -> list[Value]:
    """Map one context's `states` and `embeddings`, [length, width] each, to three outputs.

    They are p(code | context) [1, K], the context's side of the contrastive score [1, reply vector size], and the
    pointer's keys [length, key size]. The output of a part that the system lacks has no columns.

    The torch twins are `CodePrior` or `ActLatent.prior`, `Contrast.project`, and `Pointer.keys`.
    """
    graph = layers.graph
    states = graph.input("states")
    embeddings = graph.input("embeddings")
    last_state = graph("Gather", states, [-1])
    prior = _without_columns(graph, last_state)
    query = _without_columns(graph, last_state)
    keys = _without_columns(graph, states)
    if parts.codes:
        hidden = layers.activation(layers.norm_linear(last_state, "kinds.prior.network"))
        prior = graph("Softmax", _mask_unused_codes(layers, layers.linear(hidden, "kinds.prior.network.3")))
    if parts.acts:
        prior = graph("Softmax", layers.norm_linear(last_state, "acts.prior"))
    if parts.contrast:
        query = layers.norm_linear(last_state, "contrast.project")
    if parts.pointer:
        previous_states = graph("Pad", states, [1, 0, -1, 0])
        normed_embeddings = layers.norm(embeddings, f"{_POINTER}.embedding_norm")
        keys = layers.linear(graph("Concat", previous_states, normed_embeddings, axis=1), f"{_POINTER}.key")
    return [prior, query, keys]


def token_head(layers: Layers, parts: Parts) -> list[Value]:
    """Map `states` [branches, width] to the next token's probabilities, [branches + coded, vocabulary].

    The further rows are for the states that `coded` lists, each under its entry of `codes`.
    With a pointer, further columns follow the vocabulary's. Cutting them off here would copy the table.
    With acts, the fit head's output [branches, 1] comes second.

    The torch twins are `CausalBackbone.log_probs` and `ActSystem.fit_head`.
    """
    graph = layers.graph
    states = graph.input("states")
    if parts.codes:
        coded_states = graph("Gather", states, graph.input("coded", np.int64))
        steered = _steered(layers, coded_states, graph.input("codes", np.int64))
        states = graph("Concat", states, steered, axis=0)
    output_weight = layers.weight(f"{NETWORK}.lm_head.weight")
    logits = layers.huge_matmul(states, output_weight)
    if parts.acts:
        return [graph("Softmax", logits), layers.norm_linear(states, "fit_head")]
    if not parts.pointer:
        return [graph("Softmax", logits)]
    context_index = graph.input("context_index", np.int64)
    context_ids = graph("Gather", graph.input("ids", np.int64), context_index)
    probs = graph("Softmax", graph("Concat", logits, _pointer_scores(layers, states, context_index), axis=1))
    copied = graph("Slice", probs, [len(output_weight)], [np.iinfo(np.int64).max], [1])
    return [graph("ScatterElements", probs, context_ids, copied, axis=1, reduction="add")]


def reply_head(layers: Layers, parts: Parts) -> list[Value]:
    """Map the `embeddings` of replies that lie end to end to a vector for each reply, and the logits of any codes.

    `means` [replies, tokens] averages each reply's tokens. `ends` [replies, 3] indexes its first two and closing one.

    The torch twins are `ReplyEncoder`, and `DiscreteLatent.recognise` or `ActLatent.recogniser`.
    """
    graph = layers.graph
    tokens = layers.activation(layers.norm_linear(graph.input("embeddings"), "reply_encoder.token"))
    ends = graph("Reshape", graph("Gather", tokens, graph.input("ends", np.int64)), [0, -1])
    joined = graph("Concat", graph("MatMul", graph.input("means"), tokens), ends, axis=1)
    vectors = layers.norm(layers.activation(layers.linear(joined, "reply_encoder.whole.0")), "reply_encoder.whole.2")
    if parts.acts:
        return [vectors, layers.linear(vectors, ACT_RECOGNISER)]
    if parts.codes:
        return [vectors, _mask_unused_codes(layers, layers.linear(vectors, "kinds.recogniser"))]
    return [vectors]


def _steered(layers: Layers, states: Value, codes: Value) -> Value:
    """The torch twin is `Steering`, without a z. The first layer's bias is folded into the gates."""
    graph = layers.graph
    normed = layers.norm(states, f"{_STEERING}.read.0")
    hidden = layers.large_matmul(normed, layers.weight(f"{_STEERING}.read.1.weight"))
    gates = layers.weight(f"{_STEERING}.gates.weight") + layers.weight(f"{_STEERING}.read.1.bias")
    hidden = layers.activation(graph("Add", hidden, graph("Gather", gates, codes)))
    change = layers.large_matmul(hidden, layers.weight(f"{_STEERING}.write.weight"))
    shifts = graph("Gather", layers.weight(f"{_STEERING}.shifts.weight"), codes)
    return graph("Sum", states, shifts, change)


def _pointer_scores(layers: Layers, states: Value, context_index: Value) -> Value:
    """The torch twin is `Pointer.forward`, whose constants are folded into the query's weights here.

    Each state is scored against the `keys` of all contexts, since that is cheaper than picking its own first.
    `pairs` then picks the scores for its own context.
    """
    graph = layers.graph
    scales = np.array([POINTER_KEY_SIZE**-0.5] * POINTER_KEY_SIZE + [1, 1], np.float32)
    offsets = np.array([0] * POINTER_KEY_SIZE + [POINTER_BIAS, POINTER_BONUS], np.float32)
    query_weight = layers.weight(f"{_POINTER}.query.weight").T * scales
    query_bias = layers.weight(f"{_POINTER}.query.bias") * scales + offsets
    projected = graph("Gemm", states, query_weight, query_bias)
    queries, bias, bonus = graph.node("Split", (projected, [POINTER_KEY_SIZE, 1, 1]), 3, axis=-1)
    excluded = graph("Gather", graph.input("excluded"), context_index)
    all_scores = graph("Reshape", graph("MatMul", queries, graph.input("keys")), graph.input("by_position", np.int64))
    scores = graph("Gather", all_scores, graph.input("pairs", np.int64))
    return graph("Sum", scores, bias, graph("Mul", bonus, graph.input("continues")), excluded)


def _mask_unused_codes(layers: Layers, logits: Value) -> Value:
    """The torch twin is `CodePrior.over_used_codes`, which also normalises."""
    is_used = layers.weight(INTENTS) != UNUSED
    return layers.graph("Where", is_used, logits, scalar(-np.inf))


def _without_columns(graph: Graph, rows: Value) -> Value:
    return graph("Slice", rows, [0], [0], [1])
