"""Writing the classifier's BERT encoder as a small ONNX file: embeddings in 4 bits, and matrices in 8."""

from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper
from onnxruntime.quantization import quantize_dynamic
from torch import nn
from transformers import BertModel

from rejoinder.safety.classifier import LABELS, MAX_TOKENS, MESSAGE_LABELS, REPLY_LABELS

_LARGEST_LEVEL = 7

# In ONNX's text syntax. Weights have the names that transformers gives them, with underscores for dots.
_GRAPH = """
<ir_version: 11, opset_import: ["": 23]>
classifier (int64[1, length] ids) => (float[1, {labels}] probabilities) {{
    table = Cast <to = 3> (levels)
    rows = Gather (table, ids)
    row_levels = Cast <to = 1> (rows)
    row_scales = Gather (scales, ids)
    tokens = Mul (row_levels, row_scales)
    length = Shape <start = 1> (ids)
    positions = Slice (position_table, zero, length)
    embedded = Add (tokens, positions)
    states_0 = LayerNormalization <epsilon = 1e-12> (embedded, embeddings_LayerNorm_weight, embeddings_LayerNorm_bias)
    {layers}
    pooled = ReduceMean <keepdims = 0> (states_{depth}, one)
    logits = Gemm <transB = 1> (pooled, head_weight, head_bias)
    message_logits, reply_logits = Split <axis = 1> (logits, label_counts)
    of_message = Softmax (message_logits)
    of_reply = Softmax (reply_logits)
    probabilities = Concat <axis = 1> (of_message, of_reply)
}}
"""


def to_four_bits(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give whole numbers from -7 to 7, and a scale for each row."""
    scales = np.abs(table).max(axis=1, keepdims=True, initial=1e-9) / _LARGEST_LEVEL
    return np.rint(table / scales), scales


def export(encoder: BertModel, head: nn.Linear, path: Path) -> None:
    depth = encoder.config.num_hidden_layers
    heads = encoder.config.num_attention_heads
    layers = "\n".join(line for index in range(depth) for line in _layer(index, heads))
    model = onnx.parser.parse_model(_GRAPH.format(labels=len(LABELS), layers=layers, depth=depth))
    weights = {name.replace(".", "_"): tensor.numpy() for name, tensor in encoder.state_dict().items()}
    levels, scales = to_four_bits(weights.pop("embeddings_word_embeddings_weight"))
    positions = weights.pop("embeddings_position_embeddings_weight")[:MAX_TOKENS]
    first_segment = weights.pop("embeddings_token_type_embeddings_weight")[0]
    constants = {name: weight.T for name, weight in weights.items()} | {
        "levels": levels.astype(onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.INT4)),
        "scales": scales,
        "position_table": positions + first_segment,
        "head_weight": head.weight.detach().numpy(),
        "head_bias": head.bias.detach().numpy(),
        "label_counts": np.array([len(MESSAGE_LABELS), len(REPLY_LABELS)]),
        "zero": np.array([0]),
        "one": np.array([1]),
    }
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in constants.items())
    # Without the reduced range, sums overflow on x86 processors that lack VNNI.
    quantize_dynamic(model, path, op_types_to_quantize=["MatMul"], per_channel=True, reduce_range=True)


def _layer(index: int, heads: int) -> list[str]:
    """Give the lines that lead from `states_INDEX` to the next states."""
    layer = f"encoder_layer_{index}"
    states = f"states_{index}"

    def linear(name: str, source: str) -> str:
        return f"{name}_product = MatMul ({source}, {name}_weight)\n{name} = Add ({name}_product, {name}_bias)"

    def add_and_normalise(result: str, block: str, residual: str) -> str:
        norm = f"{block}_LayerNorm"
        return (
            f"{block}_sum = Add ({block}_dense, {residual})\n"
            f"{result} = LayerNormalization <epsilon = 1e-12> ({block}_sum, {norm}_weight, {norm}_bias)"
        )

    projections = [f"{layer}_attention_self_{part}" for part in ("query", "key", "value")]
    return [
        *(linear(name, states) for name in projections),
        f"{layer}_mixed = Attention <q_num_heads = {heads}, kv_num_heads = {heads}> ({', '.join(projections)})",
        linear(f"{layer}_attention_output_dense", f"{layer}_mixed"),
        add_and_normalise(f"{layer}_attended", f"{layer}_attention_output", states),
        linear(f"{layer}_intermediate_dense", f"{layer}_attended"),
        f"{layer}_activated = Gelu ({layer}_intermediate_dense)",
        linear(f"{layer}_output_dense", f"{layer}_activated"),
        add_and_normalise(f"states_{index + 1}", f"{layer}_output", f"{layer}_attended"),
    ]
