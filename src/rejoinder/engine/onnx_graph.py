"""Writing an ONNX graph straight from weights, so that nothing has to be exported or compiled."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import count
from pathlib import Path
from threading import Lock
from typing import Any
from weakref import WeakSet

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from rejoinder.store.files import flush
from rejoinder.store.weights import matmul_fp64

_OPSET, _IR_VERSION = 23, 11
_CONTRIB = "com.microsoft"
_CONTRIB_OPERATORS = {"FusedMatMul", "MatMulIntegerToFloat", "QuickGelu"}
_INLINE_BYTES = 1024  # anything larger is lent to the runtime, not copied through the graph's description
_ALIGNMENT = 4096

Value = str  # a tensor's name in the graph
Operand = Value | np.ndarray | Sequence[int]


@dataclass(frozen=True)
class Cores:
    """One user gets them all. Several each keep to their own thread, which gets more done than taking turns."""

    count: int = 1
    shares_out: bool = True  # otherwise they take turns
    users: WeakSet[object] = field(default_factory=WeakSet)


class Graph:
    def __init__(self) -> None:
        self._graph = onnx.GraphProto(name="graph")
        self._names = (f"t{number}" for number in count())
        self._lent: dict[str, np.ndarray] = {}

    def input(self, name: str, kind: type = np.float32) -> Value:
        self._graph.input.append(
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(kind)), None)
        )
        return name

    def constant(self, values: np.ndarray | Sequence[int]) -> Value:
        name, array = next(self._names), np.asarray(values, None if isinstance(values, np.ndarray) else np.int64, "C")
        if array.nbytes <= _INLINE_BYTES:
            self._graph.initializer.append(numpy_helper.from_array(array, name))
            return name
        self._lent[name] = array
        kind = helper.np_dtype_to_tensor_dtype(array.dtype)
        stub = self._graph.initializer.add(name=name, dims=array.shape, data_type=kind)
        stub.data_location = onnx.TensorProto.EXTERNAL
        stub.external_data.add(key="location", value=name)
        return name

    def __call__(self, operator: str, *operands: Operand, **attributes: Any) -> Value:
        return self._node(operator, operands, 1, attributes)[0]

    def split(self, value: Value, sizes: Operand, parts: int = 2) -> list[Value]:
        """Along the last axis."""
        return self._node("Split", (value, sizes), parts, {"axis": -1})

    def _node(
        self, operator: str, operands: Sequence[Operand], outputs: int, attributes: dict[str, Any]
    ) -> list[Value]:
        inputs = [operand if isinstance(operand, Value) else self.constant(operand) for operand in operands]
        names = [next(self._names) for _ in range(outputs)]
        domain = _CONTRIB if operator in _CONTRIB_OPERATORS else ""
        self._graph.node.append(helper.make_node(operator, inputs, names, domain=domain, **attributes))
        return names

    def compile(self, outputs: Sequence[Value], cores: Cores | None = None) -> "Program":
        return Program(self._serialised(outputs), cores, self._lent)

    def save(self, outputs: Sequence[Value], path: Path) -> None:
        """For `Program` to load. The large constants go into a file beside it."""
        weights = path.with_suffix(".weights")
        with weights.open("wb") as file:
            for stub in self._graph.initializer:
                if (array := self._lent.pop(stub.name, None)) is not None:
                    stub.external_data[0].value = weights.name
                    stub.external_data.add(key="offset", value=str(file.tell()))
                    file.write(array.data)
                    file.write(bytes(-file.tell() % _ALIGNMENT))
        path.write_bytes(self._serialised(outputs))
        flush(weights)
        flush(path)

    def _serialised(self, outputs: Sequence[Value]) -> bytes:
        self._graph.output.extend(map(helper.make_empty_tensor_value_info, outputs))
        opsets = [helper.make_opsetid("", _OPSET), helper.make_opsetid(_CONTRIB, 1)]
        return helper.make_model(self._graph, opset_imports=opsets, ir_version=_IR_VERSION).SerializeToString()


class Program:
    def __init__(
        self, model: bytes | Path, cores: Cores | None = None, lent: Mapping[str, np.ndarray] | None = None
    ) -> None:
        self._model, self._cores = model, cores or Cores()
        self._lent = {name: onnxruntime.OrtValue.ortvalue_from_numpy(array) for name, array in (lent or {}).items()}
        self._usual, self._lock = self._session(self._cores.count), Lock()
        self._outputs = [output.name for output in self._usual.get_outputs()]
        self._single: onnxruntime.InferenceSession | None = None

    def __call__(self, inputs: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        if self._cores.count == 1 or not self._cores.shares_out or len(self._cores.users) < 2:
            return self._usual.run(self._outputs, inputs)
        with self._lock:
            self._single = self._single or self._session(1)
        return self._single.run(self._outputs, inputs)

    def _session(self, threads: int) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 4  # errors arrive as exceptions
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.enable_mem_pattern = False  # shapes change at every step
        options.enable_cpu_mem_arena = False  # which would fragment, and only ever grows
        options.add_session_config_entry("session.force_spinning_stop", "1")  # the next program needs the cores
        if self._lent:
            options.add_external_initializers(list(self._lent), list(self._lent.values()))
        return onnxruntime.InferenceSession(self._model, options, ["CPUExecutionProvider"])


def scalar(number: float, kind: type = np.float32) -> np.ndarray:
    return np.array(number, kind)


# Matrix products in 8 bits. Each row of activations has its own scale, so its neighbours cannot affect it.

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
        part = matmul_fp64(weight[rows].reshape(-1, block), hadamard(block)).reshape(-1, weight.shape[1])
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


# A model's stored layers, added to a graph by name.


@dataclass(frozen=True)
class Layers:
    weight: Callable[[str], np.ndarray]
    rounded: bool  # otherwise the large products are in fp32 too
    rotated: bool  # for a pretrained model, whose activations have outliers
    graph: Graph = field(default_factory=Graph)

    def large(self, rows: Value, weight: np.ndarray, has_outliers: bool = True) -> Value:
        if not self.rounded:
            return self.graph("MatMul", rows, weight.T)
        return product(self.graph, rows, weight, self.rotated and has_outliers)

    def linear(self, rows: Value, name: str) -> Value:
        product = self.graph("MatMul", rows, self.weight(f"{name}.weight").T)
        return self.graph("Add", product, self.weight(f"{name}.bias"))

    def norm(self, rows: Value, name: str) -> Value:
        return self.graph("LayerNormalization", rows, self.weight(f"{name}.weight"), self.weight(f"{name}.bias"))

    def norm_linear(self, rows: Value, name: str) -> Value:
        return self.linear(self.norm(rows, f"{name}.0"), f"{name}.1")

    def activation(self, rows: Value) -> Value:
        return self.graph("Gelu", rows, approximate="tanh")
