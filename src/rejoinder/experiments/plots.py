"""The report's pictures."""

import io
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rejoinder.evaluation.document import Picture
from rejoinder.evaluation.metrics import Estimate
from rejoinder.experiments.distances import Curves

_OURS, _PUBLISHED, _CHANCE = "#1f5fa8", "#c2570c", "#777777"


def _panels(count: int, height: float) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(4.6 * count, height), layout="constrained")
    panels = list(figure.subplots(1, count, squeeze=False)[0])
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, panels


def _picture(figure: Figure, description: str) -> Picture:
    figure.savefig(file := io.BytesIO(), format="svg", metadata={"Date": None})
    return Picture(file.getvalue(), description)


def _margins(estimates: Sequence[Estimate]) -> np.ndarray:
    return np.array([(e.value - e.low, e.high - e.value) for e in estimates]).clip(min=0).T


def against_chance(figures: Mapping[str, tuple[Mapping[str, Estimate], float]]) -> Picture:
    """For each figure, every system's estimate and that of random replies."""
    names = list(next(iter(figures.values()))[0])
    figure, panels = _panels(len(figures), 1.2 + 0.24 * len(names))
    for panel, (title, (estimates, chance)) in zip(panels, figures.items(), strict=True):
        values = [estimates[name] for name in names]
        panel.errorbar([e.value for e in values], names, xerr=_margins(values), fmt="o", color=_OURS)
        panel.axvline(chance, color=_CHANCE, linestyle="--", label="random replies")
        panel.set(title=title)
        panel.invert_yaxis()
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower right", frameon=False)
    return _picture(figure, "Each system's figures with their intervals, beside those of random replies")


def sweep(weights: Sequence[float], figures: Mapping[str, tuple[Sequence[Estimate], Sequence[float]]]) -> Picture:
    """For each figure, our estimate at each weight and the published values, if any."""
    figure, panels = _panels(len(figures), 3.2)
    for panel, (title, (ours, published)) in zip(panels, figures.items(), strict=True):
        panel.errorbar(weights, [e.value for e in ours], yerr=_margins(ours), fmt="o-", color=_OURS, label="ours")
        if len(published) == len(weights):
            panel.plot(weights, published, "s--", color=_PUBLISHED, label="published")
        panel.set(title=title, xlabel="contrastive weight")
        panel.legend(frameon=False)
    return _picture(figure, "Figures against the contrastive weight")


def distances(curves: Curves) -> Picture:
    figure, panels = _panels(2, 3.2)
    for panel, (name, title) in zip(panels, {"mean_distance": "μ", "variance_distance": "σ²"}.items(), strict=True):
        for (way, own), colour in zip(curves.items(), (_OURS, _PUBLISHED), strict=True):
            panel.plot(range(1, len(own[name]) + 1), own[name], "o-", color=colour, label=way)
        panel.set(title=f"Distance between posteriors' {title}", xlabel="epoch", ylim=(0, None))
        panel.legend(frameon=False)
    return _picture(figure, "The mean distance between posteriors' means, and between their variances, by epoch")
