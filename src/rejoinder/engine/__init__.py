"""Running a model: on ONNX Runtime, or on torch."""

from rejoinder.engine import onnx_engine
from rejoinder.engine.base import Engine
from rejoinder.extras import needing_extra
from rejoinder.store.files import wrap_load_errors
from rejoinder.store.folder import Model


def load_engine(model: Model, wanted: str) -> Engine:
    """The plain one runs whatever the fast one cannot."""
    if wanted == "fast" and onnx_engine.can_run(model.config):
        with wrap_load_errors("The model"):
            engine = onnx_engine.OnnxEngine(model)
            engine.read([[model.tokenizer.size - 1]])  # weights of the wrong shape would otherwise fail a later request
        return engine
    with needing_extra("This model cannot run on the fast engine, or was told not to. The plain engine"):
        from rejoinder.engine.torch_engine import TorchEngine

    return TorchEngine(model.system)
