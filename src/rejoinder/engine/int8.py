"""Matrix products in 8 bits. Each row of activations has its own scale, so its neighbours cannot affect it."""

import math
from functools import cache

import numpy as np

from rejoinder.engine.graph import Graph, Value, scalar
from rejoinder.store.weights import steady_product

_LARGEST = 127
_BLOCK = 64
_ROWS_AT_ONCE = 256  # of a weight matrix, which then stay in the processor's cache while they are rounded


@cache
def hadamard(size: int) -> np.ndarray:
    """Orthogonal and symmetric. It spreads an outlying channel, which would cost its whole row precision, over all."""
    signs = (-1.0) ** np.bitwise_count(np.arange(size)[:, None] & np.arange(size))
    return (signs / math.sqrt(size)).astype(np.float32)


def quantise(weight: np.ndarray, block: int) -> tuple[np.ndarray, np.ndarray]:
    """From [outputs, inputs] to rotated int8 [inputs, outputs] and a scale for each output.

    Without VNNI, x86 adds the products of two neighbouring inputs in 16 bits. So their weights' sum must fit in 8 too.
    """
    whole, scales = np.empty(weight.shape[::-1], np.int8), np.empty(len(weight), np.float32)
    for start in range(0, len(weight), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        part = steady_product(weight[rows].reshape(-1, block), hadamard(block)).reshape(-1, weight.shape[1])
        pairs = part[:, :-1:2] + part[:, 1::2]
        scales[rows] = np.maximum(np.maximum(abs(part).max(1), abs(pairs).max(1)) / _LARGEST, 1e-30)
        whole[:, rows] = np.rint(part / scales[rows, None]).astype(np.int8).T
    return whole, scales


def product(graph: Graph, rows: Value, weight: np.ndarray, rotated: bool) -> Value:
    """[rows, inputs] times the transpose of `weight`. Integer sums are exact, whatever the batch or the threads."""
    size = weight.shape[1]
    block = math.gcd(size, _BLOCK) if rotated else 1
    if block > 1:
        rows = graph("Reshape", graph("MatMul", graph("Reshape", rows, [-1, block]), hadamard(block)), [-1, size])
    peaks, zero = graph("ReduceMax", graph("Abs", rows), [1]), scalar(128, np.uint8)
    rounded = graph("QuantizeLinear", graph("Div", rows, peaks), scalar(1 / _LARGEST), zero)
    whole, scales = quantise(weight, block)
    return graph("MatMulIntegerToFloat", rounded, whole, peaks, scales / _LARGEST, zero)
