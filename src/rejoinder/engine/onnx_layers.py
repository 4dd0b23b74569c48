"""A model's stored layers as ONNX nodes, with the large matrix products in 8 bits.

No scale of the activations is shared between rows, so a row's neighbours in a batch cannot affect it.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from rejoinder.engine.onnx_graph import Graph, Operand, Value, scalar

_INT8_MAX = 127
_ZERO_POINT = 128  # of what is stored unsigned
_INT8_ACCURACY = 4  # the level at which MatMulNBits puts the activations into 8 bits too
_BLOCK = 64  # channels
_NORMED_STEP = 4.0 / _INT8_MAX  # a rotated row's channels are about normal, so one in 16,000 is over 4 and clipped
_ROWS_AT_ONCE = 256  # this many rows of a weight matrix stay in the processor's cache while they are worked on


@dataclass(frozen=True)
class Layers:
    """Adds layers to `graph`. A `name` is that of the torch module whose weights the layer takes."""

    weight: Callable[[str], np.ndarray]
    quantised: bool  # otherwise the large products are in fp32 too
    graph: Graph = field(default_factory=Graph)

    def large_matmul(self, rows: Value, weight: np.ndarray) -> Value:
        """Multiply [rows, inputs] by the transpose of `weight`.

        In 8 bits, both have a scale for each block of inputs, so that an outlying channel harms only its own block.
        """
        if not self.quantised:
            return self.graph("MatMul", rows, weight.T)
        outputs, inputs = weight.shape
        operands = (rows, *_quantise_by_block(weight))
        sizes = {"K": inputs, "N": outputs, "bits": 8, "block_size": _BLOCK}
        return self.graph("MatMulNBits", *operands, **sizes, accuracy_level=_INT8_ACCURACY)

    def normed_matmuls(self, rows: Value, weights: Sequence[np.ndarray]) -> list[Value]:
        """Multiply rows by the transpose of each weight. The rows must be rotated, and have a mean square of 1.

        One fixed scale then serves them all, which makes a long pass twice as fast as in `large_matmul`.
        """
        if not self.quantised:
            return [self.graph("MatMul", rows, weight.T) for weight in weights]
        return self._int8_matmuls(rows, scalar(_NORMED_STEP), weights)

    def wide_matmul(self, rows: Value, weight: np.ndarray) -> Value:
        """Do as `large_matmul`, for a weight with so many outputs that it pays to rotate and norm the rows first."""
        graph = self.graph
        if not self.quantised:
            return graph("MatMul", rows, weight.T)
        width = weight.shape[1]
        rotated = graph("MatMul", rows, rotate(np.eye(width, dtype=np.float32)))
        sizes = graph("Mul", graph("ReduceL2", rotated, [1]), scalar(width**-0.5))
        row_scales = graph("Mul", sizes, scalar(_NORMED_STEP))
        return self._int8_matmuls(graph("Div", rotated, sizes), row_scales, [rotate(weight)])[0]

    def _int8_matmuls(self, normed: Value, row_scales: Operand, weights: Sequence[np.ndarray]) -> list[Value]:
        zero_point = scalar(_ZERO_POINT, np.uint8)
        int_rows = self.graph("QuantizeLinear", normed, scalar(_NORMED_STEP), zero_point)
        return [
            self.graph("MatMulIntegerToFloat", int_rows, int_weight, row_scales, weight_scales, zero_point)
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


def _quantise_by_row(weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Turn [outputs, inputs] into int8 [inputs, outputs] and a scale for each output.

    Without VNNI, x86 adds the products of two neighbouring inputs in 16 bits. So their weights' sum must fit in 8 too.
    """
    outputs, inputs = weight.shape
    int_weight = np.empty((inputs, outputs), np.int8)
    scales = np.empty(outputs, np.float32)
    for start in range(0, outputs, _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        part = weight[rows]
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
