"""Running a model: on ONNX Runtime (the "fast" engine), or on torch (the "plain" one).

The ONNX graphs are written by hand from the stored weights, so that answering needs no torch. Each repeats a torch
module, its twin, and names that module's weights. A change to one must be made in the other.

    onnx_llama.LlamaGraph     CausalBackbone's network
    onnx_heads.context_head   CodePrior, ActLatent.prior, Contrast.project and Pointer.keys
    onnx_heads.token_head     Steering, Pointer, CausalBackbone.log_probs and ActSystem.fit_head
    onnx_heads.reply_head     ReplyEncoder, DiscreteLatent.recognise and ActLatent.recogniser
"""

from rejoinder.engine import onnx_engine
from rejoinder.engine.base import Engine
from rejoinder.extras import needing_extra
from rejoinder.store.files import wrap_load_errors
from rejoinder.store.folder import Model


def load_engine(model: Model, wanted: str) -> Engine:
    """`wanted` is "fast" or "plain". The plain engine also runs whatever the fast one cannot."""
    if wanted == "fast" and onnx_engine.can_run(model.config):
        with wrap_load_errors("The model"):
            engine = onnx_engine.OnnxEngine(model)
            engine.read([[model.tokenizer.size - 1]])  # weights of the wrong shape would otherwise fail a later request
        return engine
    with needing_extra("This model cannot run on the fast engine, or was told not to. The plain engine"):
        from rejoinder.engine.torch_engine import TorchEngine

    return TorchEngine(model.system)
