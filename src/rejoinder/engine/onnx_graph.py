"""Writing an ONNX graph straight from weights, so that nothing has to be exported, and running it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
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

_OPSET = 23
_IR_VERSION = 11
_CONTRIB = "com.microsoft"
_CONTRIB_OPERATORS = {
    "GroupQueryAttention",
    "MatMulIntegerToFloat",
    "MatMulNBits",
    "QuickGelu",
    "SkipSimplifiedLayerNormalization",
}
_INLINE_BYTES = 1024  # anything larger is lent to the runtime, not copied through the graph's description
_ALIGNMENT = 4096

Value = str  # a tensor's name in the graph
Operand = Value | np.ndarray | Sequence[int]


class Graph:
    """A graph that is being written. Calling it adds a node, as in `graph("Add", left, right)`."""

    def __init__(self) -> None:
        self._graph = onnx.GraphProto(name="graph")
        self._names = (f"t{number}" for number in count())
        self._lent: dict[str, np.ndarray] = {}

    def input(self, name: str, dtype: type = np.float32) -> Value:
        data_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self._graph.input.append(helper.make_tensor_value_info(name, data_type, None))
        return name

    def constant(self, values: np.ndarray | Sequence[int]) -> Value:
        name = next(self._names)
        dtype = values.dtype if isinstance(values, np.ndarray) else np.int64
        array = np.asarray(values, dtype, order="C")
        if array.nbytes <= _INLINE_BYTES:
            self._graph.initializer.append(numpy_helper.from_array(array, name))
            return name
        self._lent[name] = array
        data_type = helper.np_dtype_to_tensor_dtype(array.dtype)
        stub = self._graph.initializer.add(name=name, dims=array.shape, data_type=data_type)
        stub.data_location = onnx.TensorProto.EXTERNAL
        stub.external_data.add(key="location", value=name)
        return name

    def __call__(self, operator: str, *operands: Operand, **attributes: Any) -> Value:
        """Add a node with one output. Operands that are arrays or lists become constants."""
        return self.node(operator, operands, 1, **attributes)[0]

    def node(self, operator: str, operands: Sequence[Operand], outputs: int, **attributes: Any) -> list[Value]:
        inputs = [operand if isinstance(operand, Value) else self.constant(operand) for operand in operands]
        names = [next(self._names) for _ in range(outputs)]
        domain = _CONTRIB if operator in _CONTRIB_OPERATORS else ""
        self._graph.node.append(helper.make_node(operator, inputs, names, domain=domain, **attributes))
        return names

    def compile(self, outputs: Sequence[Value], cores: "Cores | None" = None) -> "Program":
        return Program(self._serialised(outputs), cores, self._lent)

    def save(self, outputs: Sequence[Value], path: Path) -> None:
        """Write the graph for `Program` to load. The large constants go into a file beside it."""
        weights = path.with_suffix(".weights")
        with weights.open("wb") as file:
            for stub in self._graph.initializer:
                array = self._lent.pop(stub.name, None)
                if array is not None:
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


@dataclass(frozen=True)
class Cores:
    """The threads that an engine's programs share.

    One batch uses all of them. Concurrent batches use one each, which gets more done than taking turns.
    """

    count: int = 1
    concurrent: bool = True  # otherwise batches take turns with all the threads
    users: WeakSet[object] = field(default_factory=WeakSet)  # the batches that are in progress


class Buffers:
    """Arrays that a program reads and writes in place. They are its first inputs, and all outputs but the first."""

    def __init__(self, arrays: Iterable[np.ndarray]) -> None:
        self._arrays = arrays
        self._bindings: dict[onnxruntime.InferenceSession, onnxruntime.IOBinding] = {}

    def bound_to(self, session: onnxruntime.InferenceSession) -> onnxruntime.IOBinding:
        if session not in self._bindings:
            binding = session.io_binding()
            written = session.get_outputs()[1:]
            for array, before, after in zip(self._arrays, session.get_inputs(), written, strict=False):
                value = onnxruntime.OrtValue.ortvalue_from_numpy(array)
                binding.bind_ortvalue_input(before.name, value)
                binding.bind_ortvalue_output(after.name, value)
            self._bindings[session] = binding
        return self._bindings[session]


class Program:
    """A graph that is ready to run. `lent` holds its large constants, unless they are in a file."""

    def __init__(
        self, model: bytes | Path, cores: Cores | None = None, lent: Mapping[str, np.ndarray] | None = None
    ) -> None:
        self._model = model
        self._cores = cores or Cores()
        self._lent = {name: onnxruntime.OrtValue.ortvalue_from_numpy(array) for name, array in (lent or {}).items()}
        self._session = self._new_session(self._cores.count)
        self._outputs = [output.name for output in self._session.get_outputs()]
        self._single_thread_session: onnxruntime.InferenceSession | None = None  # made when batches first overlap
        self._lock = Lock()

    def __call__(self, inputs: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        return self._current_session().run(self._outputs, inputs)

    def run_in_place(self, inputs: Mapping[str, np.ndarray], buffers: Buffers, output: np.ndarray) -> None:
        """Write the first output to `output`, and the others to the buffers."""
        session = self._current_session()
        binding = buffers.bound_to(session)
        for name, array in inputs.items():
            binding.bind_cpu_input(name, array)
        binding.bind_output(self._outputs[0], "cpu", 0, output.dtype, output.shape, output.ctypes.data)
        session.run_with_iobinding(binding)

    def _current_session(self) -> onnxruntime.InferenceSession:
        if self._cores.count == 1 or not self._cores.concurrent or len(self._cores.users) < 2:
            return self._session
        with self._lock:
            if self._single_thread_session is None:
                self._single_thread_session = self._new_session(threads=1)
        return self._single_thread_session

    def _new_session(self, threads: int) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4  # errors arrive as exceptions
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.enable_mem_pattern = False  # shapes change at every step
        options.enable_cpu_mem_arena = False  # the arena would fragment, and only ever grows
        options.add_session_config_entry("session.force_spinning_stop", "1")  # the next program needs the cores
        if self._lent:
            options.add_external_initializers(list(self._lent), list(self._lent.values()))
        return onnxruntime.InferenceSession(self._model, options, ["CPUExecutionProvider"])


def scalar(number: float, dtype: type = np.float32) -> np.ndarray:
    return np.array(number, dtype)
