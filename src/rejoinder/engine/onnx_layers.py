"""A model's stored layers as ONNX nodes, with the large matrix products in 8 bits.

How a row of activations is rounded depends on no other row, so its neighbours in a batch cannot affect it.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from rejoinder.engine.onnx_graph import Graph, Value, scalar
from rejoinder.store.weights import matmul_fp64

_INT8_MAX = 127
_ZERO_POINT = 128  # of what is stored unsigned
_INT8_ACCURACY = 4  # the level at which MatMulNBits puts the activations into 8 bits too
_BLOCK = 64  # channels
_NORMED_PEAK = 4.0  # the channels of a rotated row are about normal, so one in 16,000 is larger and gets clipped
_HUGE_WEIGHTS = 2**21  # from this size on, a faster product saves more than its further operators cost
_ROWS_AT_ONCE = 256  # this many rows of a weight matrix stay in the processor's cache while they are worked on


@dataclass(frozen=True)
class Layers:
    """Adds layers to `graph`. A `name` is that of the torch module whose weights the layer takes."""

    weight: Callable[[str], np.ndarray]
    quantised: bool  # otherwise the large products are in fp32 too
    graph: Graph = field(default_factory=Graph)

    def large_matmul(self, rows: Value, weight: np.ndarray) -> Value:
        """Multiply [rows, inputs] by the transpose of `weight`, in a single operator unless the weight is huge.

        In 8 bits, both have a scale for each block of inputs, so that an outlying channel harms only its own block.
        """
        if not self.quantised or weight.size >= _HUGE_WEIGHTS:
            return self.huge_matmul(rows, weight)
        outputs, inputs = weight.shape
        operands = (rows, *_quantise_by_block(weight))
        sizes = {"K": inputs, "N": outputs, "bits": 8, "block_size": _BLOCK}
        return self.graph("MatMulNBits", *operands, **sizes, accuracy_level=_INT8_ACCURACY)

    def huge_matmul(self, rows: Value, weight: np.ndarray) -> Value:
        """Do the same with one scale for each row, which takes eight operators but makes the product twice as fast.

        Both sides are first multiplied by a Hadamard matrix, which spreads an outlying channel over its block.
        """
        graph = self.graph
        if not self.quantised:
            return graph("MatMul", rows, weight.T)
        inputs = weight.shape[1]
        hadamard = _hadamard(math.gcd(inputs, _BLOCK)).astype(np.float32)
        blocks = graph("Reshape", rows, [-1, len(hadamard)])
        rotated = graph("Reshape", graph("MatMul", blocks, hadamard), [-1, inputs])
        peaks = graph("ReduceMax", graph("Abs", rotated), [1])
        zero_point = scalar(_ZERO_POINT, np.uint8)
        int_rows = graph("QuantizeLinear", graph("Div", rotated, peaks), scalar(1 / _INT8_MAX), zero_point)
        int_weight, weight_scales = _quantise_by_row(weight, hadamard)
        return graph("MatMulIntegerToFloat", int_rows, int_weight, peaks, weight_scales / _INT8_MAX, zero_point)

    def normed_matmuls(self, rows: Value, weights: Sequence[np.ndarray]) -> list[Value]:
        """Multiply rows by the transpose of each weight. The rows must be rotated, and have a mean square of 1.

        One fixed scale then serves them all, so this has both the fast product and few operators.
        """
        if not self.quantised:
            return [self.graph("MatMul", rows, weight.T) for weight in weights]
        scale = scalar(_NORMED_PEAK / _INT8_MAX)
        zero_point = scalar(_ZERO_POINT, np.uint8)
        int_rows = self.graph("QuantizeLinear", rows, scale, zero_point)
        return [
            self.graph("MatMulIntegerToFloat", int_rows, int_weight, scale, weight_scales, zero_point)
            for int_weight, weight_scales in map(_quantise_by_row, weights)
        ]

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


def rotate(rows: np.ndarray) -> np.ndarray:
    """Multiply [rows, width] by a fixed orthogonal matrix that spreads each channel over all the others.

    A Hadamard matrix mixes the channels within each block, and a Hartley matrix mixes the blocks.
    """
    width = rows.shape[1]
    block = math.gcd(width, _BLOCK)
    blocks = width // block
    angles = 2 * np.pi * np.outer(np.arange(blocks), np.arange(blocks)) / blocks
    hartley = (np.cos(angles) + np.sin(angles)) / math.sqrt(blocks)
    signs = np.random.RandomState(0).choice([-1.0, 1.0], width)  # or a constant row would end up in one channel
    rotated = np.empty(rows.shape, np.float32)
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        part = rows[start : start + _ROWS_AT_ONCE] * signs  # in fp64, for the reason that `matmul_fp64` gives
        within_blocks = (part.reshape(-1, block) @ _hadamard(block)).reshape(-1, blocks, block)
        rotated[start : start + _ROWS_AT_ONCE] = (hartley @ within_blocks).reshape(-1, width)
    return rotated


@cache
def _hadamard(size: int) -> np.ndarray:
    """Return a Hadamard matrix, which is orthogonal. `size` is a power of two."""
    return (-1.0) ** np.bitwise_count(np.arange(size)[:, None] & np.arange(size)) / math.sqrt(size)


def _quantise_by_row(weight: np.ndarray, hadamard: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Turn [outputs, inputs] into int8 [inputs, outputs] and a scale for each output, after rotating by any `hadamard`.

    Without VNNI, x86 adds the products of two neighbouring inputs in 16 bits. So their weights' sum must fit in 8 too.
    """
    outputs, inputs = weight.shape
    int_weight = np.empty((inputs, outputs), np.int8)
    scales = np.empty(outputs, np.float32)
    for start in range(0, outputs, _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        part = weight[rows]
        if hadamard is not None:
            part = matmul_fp64(part.reshape(-1, len(hadamard)), hadamard).reshape(-1, inputs)
        pair_sums = part[:, :-1:2] + part[:, 1::2]
        scales[rows] = _scales(np.maximum(abs(part).max(1), abs(pair_sums).max(1)))
        int_weight[:, rows] = np.rint(part / scales[rows, None]).astype(np.int8).T
    return int_weight, scales


def _quantise_by_block(weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Turn [outputs, inputs] into uint8 [outputs, blocks, block size] and a scale for each block."""
    outputs, inputs = weight.shape
    blocks = math.ceil(inputs / _BLOCK)
    int_weight = np.empty((outputs, blocks, _BLOCK), np.uint8)
    scales = np.empty((outputs, blocks), np.float32)
    for start in range(0, outputs, _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        part = np.pad(weight[rows], ((0, 0), (0, -inputs % _BLOCK))).reshape(-1, blocks, _BLOCK)
        scales[rows] = _scales(abs(part).max(2))
        int_weight[rows] = np.rint(part / scales[rows, :, None]) + _ZERO_POINT
    return int_weight, scales


def _scales(peaks: np.ndarray) -> np.ndarray:
    return np.maximum(peaks / _INT8_MAX, 1e-30)
