"""A model's stored layers as ONNX nodes, with the large matrix products in 8 bits.

Each row of activations is quantised with a scale of its own, so its neighbours in a batch cannot affect it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from rejoinder.engine.onnx_graph import Graph, Value, scalar
from rejoinder.store.weights import matmul_fp64

_INT8_MAX = 127
_ZERO_POINT = 128  # activations are unsigned
_ROTATION_BLOCK = 64  # channels
_ROWS_AT_ONCE = 256  # this many rows of a weight matrix stay in the processor's cache while they are quantised


@dataclass(frozen=True)
class Layers:
    """Adds layers to `graph`. A `name` is that of the torch module whose weights the layer takes."""

    weight: Callable[[str], np.ndarray]
    quantised: bool  # otherwise the large products are in fp32 too
    rotated: bool  # True for a pretrained model, whose activations have outlying channels
    graph: Graph = field(default_factory=Graph)

    def large_matmul(self, rows: Value, weight: np.ndarray, has_outliers: bool = True) -> Value:
        """Multiply [rows, inputs] by the transpose of `weight`, in 8 bits if the model is quantised."""
        if not self.quantised:
            return self.graph("MatMul", rows, weight.T)
        return quantised_matmul(self.graph, rows, weight, self.rotated and has_outliers)

    def linear(self, rows: Value, name: str) -> Value:
        product = self.graph("MatMul", rows, self.weight(f"{name}.weight").T)
        return self.graph("Add", product, self.weight(f"{name}.bias"))

    def norm(self, rows: Value, name: str) -> Value:
        return self.graph("LayerNormalization", rows, self.weight(f"{name}.weight"), self.weight(f"{name}.bias"))

    def norm_linear(self, rows: Value, name: str) -> Value:
        """Add the first two layers of a `Sequential` that begins with a `LayerNorm` and a `Linear`."""
        return self.linear(self.norm(rows, f"{name}.0"), f"{name}.1")

    def activation(self, rows: Value) -> Value:
        """Its torch twin is `model.layers.activation`."""
        return self.graph("Gelu", rows, approximate="tanh")


def quantised_matmul(graph: Graph, rows: Value, weight: np.ndarray, rotated: bool) -> Value:
    """Multiply [rows, inputs] by the transpose of `weight`. Integer sums are exact, whatever the batch or the threads.

    If `rotated`, both sides are first multiplied by the same Hadamard matrix, which leaves their product as it is.
    """
    inputs = weight.shape[1]
    block = math.gcd(inputs, _ROTATION_BLOCK) if rotated else 1
    if block > 1:
        blocks = graph("Reshape", rows, [-1, block])
        rows = graph("Reshape", graph("MatMul", blocks, hadamard(block)), [-1, inputs])
    row_scales = graph("ReduceMax", graph("Abs", rows), [1])
    zero_point = scalar(_ZERO_POINT, np.uint8)
    int_rows = graph("QuantizeLinear", graph("Div", rows, row_scales), scalar(1 / _INT8_MAX), zero_point)
    int_weight, weight_scales = _quantise(weight, block)
    return graph("MatMulIntegerToFloat", int_rows, int_weight, row_scales, weight_scales / _INT8_MAX, zero_point)


@cache
def hadamard(size: int) -> np.ndarray:
    """Return a Hadamard matrix, which is orthogonal and symmetric.

    It spreads an outlying channel over all the others. Left alone, that channel would cost its whole row precision.
    """
    signs = (-1.0) ** np.bitwise_count(np.arange(size)[:, None] & np.arange(size))
    return (signs / math.sqrt(size)).astype(np.float32)


def _quantise(weight: np.ndarray, block: int) -> tuple[np.ndarray, np.ndarray]:
    """Turn [outputs, inputs] into rotated int8 [inputs, outputs] and a scale for each output.

    Without VNNI, x86 adds the products of two neighbouring inputs in 16 bits. So their weights' sum must fit in 8 too.
    """
    outputs, inputs = weight.shape
    int_weight = np.empty((inputs, outputs), np.int8)
    scales = np.empty(outputs, np.float32)
    for start in range(0, outputs, _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        rotated = matmul_fp64(weight[rows].reshape(-1, block), hadamard(block)).reshape(-1, inputs)
        pair_sums = rotated[:, :-1:2] + rotated[:, 1::2]
        peaks = np.maximum(abs(rotated).max(1), abs(pair_sums).max(1))
        scales[rows] = np.maximum(peaks / _INT8_MAX, 1e-30)
        int_weight[:, rows] = np.rint(rotated / scales[rows, None]).astype(np.int8).T
    return int_weight, scales
