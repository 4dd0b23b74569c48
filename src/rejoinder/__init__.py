"""Learns from your dialogues and suggests several replies that differ and fit."""

import os
import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from rejoinder.errors import RejoinderError
from rejoinder.extras import needing_extra

if TYPE_CHECKING:
    from rejoinder.evaluation.comparison import SystemComparison, compare
    from rejoinder.evaluation.evaluate import evaluate
    from rejoinder.evaluation.report import Report
    from rejoinder.experiments.reproduce import reproduce
    from rejoinder.experiments.results import Results
    from rejoinder.exploration.distribution import LatentDistribution
    from rejoinder.exploration.explorer import Latents
    from rejoinder.store.config import TrainingSummary
    from rejoinder.suggest.responder import Responder
    from rejoinder.suggest.types import Answer, Kind, Suggestion
    from rejoinder.training.train import train

__all__ = [
    "Answer",
    "Kind",
    "LatentDistribution",
    "Latents",
    "RejoinderError",
    "Report",
    "Responder",
    "Results",
    "Suggestion",
    "SystemComparison",
    "TrainingSummary",
    "compare",
    "evaluate",
    "reproduce",
    "train",
]

_MODULE_OF = {
    "Answer": "suggest.types",
    "Kind": "suggest.types",
    "LatentDistribution": "exploration.distribution",
    "Latents": "exploration.explorer",
    "Report": "evaluation.report",
    "Responder": "suggest.responder",
    "Results": "experiments.results",
    "Suggestion": "suggest.types",
    "SystemComparison": "evaluation.comparison",
    "TrainingSummary": "store.config",
    "compare": "evaluation.comparison",
    "evaluate": "evaluation.evaluate",
    "reproduce": "experiments.reproduce",
    "train": "training.train",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `rejoinder --help` does not wait for torch."""
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = _MODULE_OF[name]
    extra = "research" if module.startswith("experiments.") else ""
    with needing_extra(f"rejoinder.{name}", extra):
        return getattr(import_module(f"rejoinder.{module}"), name)


def _turn_telemetry_off() -> None:
    """ONNX Runtime and Hugging Face's libraries report usage unless told not to, and read these variables on import."""
    os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")
    # The program that imports us may have imported them already.
    if onnxruntime := sys.modules.get("onnxruntime"):
        onnxruntime.disable_telemetry_events()
    if hub_constants := sys.modules.get("huggingface_hub.constants"):
        vars(hub_constants)["HF_HUB_DISABLE_TELEMETRY"] = True


_turn_telemetry_off()
