"""The model's own way of answering, and the usual baselines, which work on any model."""

from typing import Literal, get_args

from rejoinder.errors import RejoinderError
from rejoinder.recipes.settings import ReplySettings

Method = Literal["default", "beams", "diverse-beams", "sampling", "sampling-set"]
METHODS: tuple[str, ...] = get_args(Method)
_DIVERSITY = 1.0
_USUAL_CANDIDATES = 6  # that are wanted for three replies


def reply_settings(own: ReplySettings, method: str, candidates: int) -> ReplySettings:
    """Settings under which the method writes at least that many candidates."""
    if method not in METHODS:
        raise RejoinderError(f"There is no method {method!r}. Choose from {', '.join(METHODS)}.")
    nothing, written_only = {"codes": 0, "samples": 0, "beams": 0}, {"stock": 0, "precedents": 0}
    written = own.codes + own.samples + own.beams
    source = "codes" if own.codes else "samples" if own.samples else "beams"
    changes: dict[str, dict[str, object]] = {
        "default": {source: getattr(own, source) + max(candidates - written, 0)},
        "beams": {**nothing, **written_only, "beams": candidates, "diversity": 0.0, "choice": "likelihood"},
        "diverse-beams": {
            **nothing,
            **written_only,
            "beams": candidates,
            "diversity": _DIVERSITY,
            "choice": "likelihood",
        },
        "sampling": {**nothing, **written_only, "samples": candidates, "choice": "order"},
        "sampling-set": {**nothing, "samples": max(written, candidates), "choice": "set"},
    }
    if own.choice == "acts":  # each act has its own beams
        further = max(candidates - _USUAL_CANDIDATES, 0)
        changes["default"] = {"codes": own.codes + further // 2, "beams": own.beams + further // 6}
        changes["sampling-set"] |= {"samples": max(own.codes * own.beams, candidates), "choice": "acts"}
    return own.model_copy(update=changes[method] | {"memory": own.memory and method == "default"})
