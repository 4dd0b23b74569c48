"""Learns from your dialogues and suggests several replies that differ and fit."""

import os
import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from rejoinder.errors import RejoinderError
from rejoinder.extras import needing_extra

if TYPE_CHECKING:
    from rejoinder.evaluation.comparison import compare
    from rejoinder.evaluation.evaluate import evaluate
    from rejoinder.experiments.reproduce import reproduce
    from rejoinder.exploration.distribution import LatentDistribution
    from rejoinder.exploration.explorer import Latents
    from rejoinder.suggest.responder import Answer, Responder, Suggestion
    from rejoinder.training.train import train

__all__ = [
    "Answer",
    "LatentDistribution",
    "Latents",
    "RejoinderError",
    "Responder",
    "Suggestion",
    "compare",
    "evaluate",
    "reproduce",
    "train",
]

_HOMES = {
    "Answer": "suggest.responder",
    "LatentDistribution": "exploration.distribution",
    "Latents": "exploration.explorer",
    "Responder": "suggest.responder",
    "Suggestion": "suggest.responder",
    "compare": "evaluation.comparison",
    "evaluate": "evaluation.evaluate",
    "reproduce": "experiments.reproduce",
    "train": "training.train",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `rejoinder --help` does not wait for torch."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with needing_extra(f"rejoinder.{name}", "research" if name == "reproduce" else ""):
        return getattr(import_module(f"rejoinder.{_HOMES[name]}"), name)


def _turn_telemetry_off() -> None:
    """ONNX Runtime and Hugging Face's libraries report usage unless told not to, and read these variables on import."""
    os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")
    # The program that imports us may have imported them already.
    if onnxruntime := sys.modules.get("onnxruntime"):
        onnxruntime.disable_telemetry_events()
    if hub_constants := sys.modules.get("huggingface_hub.constants"):
        vars(hub_constants)["HF_HUB_DISABLE_TELEMETRY"] = True


_turn_telemetry_off()
