"""The report's pictures."""

import io
import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rejoinder.evaluation.document import Picture
from rejoinder.evaluation.metrics import Estimate
from rejoinder.experiments.distances import Distances
from rejoinder.experiments.study import Curve, Point

_OURS, _PUBLISHED, _CHANCE = "#1f5fa8", "#c2570c", "#777777"
_GROUP_COLOURS = {"yes": "#009e73", "no": "#d55e00", "conditional": "#0072b2", "neither": "#aaaaaa"}
_GROUP_COLOURS |= {"states": _OURS, "asks": _PUBLISHED}
_SPLITS = {"train": ("training", _OURS, "-"), "valid": ("validation", _PUBLISHED, "o-")}
_ACROSS = 5  # small panels


def _panels(count: int, height: float) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(4.6 * count, height), layout="constrained")
    panels = list(figure.subplots(1, count, squeeze=False)[0])
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, panels


def _small_panels(titles: Sequence[str], height: float, share_y: bool = False) -> tuple[Figure, list[Axes]]:
    """In rows that are about equally full, with room for a legend on the right."""
    rows = math.ceil(len(titles) / _ACROSS)
    columns = math.ceil(len(titles) / rows)
    figure = Figure(figsize=(2.4 * columns + 1.5, height * rows), layout="constrained")
    panels = list(figure.subplots(rows, columns, squeeze=False, sharey=share_y).flat)
    for panel, title in zip(panels, titles, strict=False):
        panel.spines[["top", "right"]].set_visible(False)
        panel.set_title(title, fontsize=10)
        panel.tick_params(labelsize=8)
        panel.locator_params(nbins=4)
    for spare in panels[len(titles) :]:
        spare.remove()
    return figure, panels[: len(titles)]


def _add_legend(figure: Figure, markerscale: float = 1) -> None:
    handles: dict[str, Artist] = {}
    for panel in figure.axes:
        handles |= {name: handle for handle, name in zip(*panel.get_legend_handles_labels(), strict=True)}
    figure.legend(
        handles.values(),
        handles,
        loc="outside right upper",
        frameon=False,
        fontsize=9,
        ncols=math.ceil(len(handles) / 12),
        markerscale=markerscale,
    )


def _picture(figure: Figure, description: str) -> Picture:
    figure.savefig(file := io.BytesIO(), format="svg", dpi=150, metadata={"Date": None})
    return Picture(file.getvalue(), description)


def _margins(estimates: Sequence[Estimate]) -> np.ndarray:
    return np.array([(e.value - e.low, e.high - e.value) for e in estimates]).clip(min=0).T


def against_chance(figures: Mapping[str, tuple[Mapping[str, Estimate], float]]) -> Picture:
    """For each figure, every system's estimate and that of random replies."""
    names = list(next(iter(figures.values()))[0])
    figure, panels = _panels(len(figures), 1.3 + 0.24 * len(names))
    for panel, (title, (estimates, chance)) in zip(panels, figures.items(), strict=True):
        values = [estimates[name] for name in names]
        panel.errorbar([e.value for e in values], names, xerr=_margins(values), fmt="o", color=_OURS)
        panel.axvline(chance, color=_CHANCE, linestyle="--", label="random replies")
        panel.set(title=title, ylim=(len(names) - 0.5, -0.5))
        panel.locator_params(axis="x", nbins=5)
        panel.grid(axis="y", alpha=0.25)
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


def distances(curves: Distances) -> Picture:
    figure, panels = _panels(2, 3.2)
    for panel, (name, title) in zip(panels, {"mean_distance": "μ", "variance_distance": "σ²"}.items(), strict=True):
        for (way, own), colour in zip(curves.items(), (_OURS, _PUBLISHED), strict=True):
            panel.plot(range(1, len(own[name]) + 1), own[name], "o-", color=colour, label=way)
        panel.set(title=f"Distance between posteriors' {title}", xlabel="epoch", ylim=(0, None))
        panel.legend(frameon=False)
    return _picture(figure, "The mean distance between posteriors' means, and between their variances, by epoch")


def training_curves(
    title: str, unit: str, systems: Mapping[str, Sequence[Mapping[str, Curve]]], from_zero: bool
) -> Picture:
    """A panel for each system, with a line for each seed and split. Training's first plunge is off the scale."""
    figure, panels = _small_panels(list(systems), 2.0)
    for panel, seeds in zip(panels, systems.values(), strict=True):
        shown = []
        for split, curve in (entry for seed in seeds for entry in seed.items()):
            name, colour, style = _SPLITS[split]
            panel.plot(curve.steps, curve.nats, style, color=colour, label=name, linewidth=1, markersize=2.5)
            shown += curve.nats[len(curve.nats) // 12 :] if split == "train" else curve.nats
            if curve.chance is not None:
                panel.axhline(curve.chance, color=colour, linestyle="--", linewidth=1, label=f"chance in {name}")
                shown.append(curve.chance)
        margin = 0.08 * (max(shown) - min(shown)) + 0.02 * max(shown) + 1e-3
        panel.set(xlim=(0, None), ylim=(0 if from_zero else min(shown) - margin, max(shown) + margin))
    figure.suptitle(title, x=0.005, horizontalalignment="left", fontweight="bold", fontsize=11)
    figure.supxlabel("step", fontsize=9)
    figure.supylabel(unit, fontsize=9)
    _add_legend(figure)
    return _picture(figure, f"{title} by step, for each system")


def latent_space(title: str, panels_of: Mapping[str, tuple[Sequence[Point], Sequence[str]]]) -> Picture:
    """Each panel has points, and for each the name of its group."""
    figure, panels = _small_panels(list(panels_of), 2.7)
    groups = sorted({group for _, own in panels_of.values() for group in own}, key=lambda group: (len(group), group))
    palette = colormaps["tab20"]([*range(0, 20, 2), *range(1, 20, 2)])  # its strong colours first
    colours = {group: _GROUP_COLOURS.get(group) or tuple(palette[index % 20]) for index, group in enumerate(groups)}
    for panel, (points, own) in zip(panels, panels_of.values(), strict=True):
        x, y = np.array(points).T
        panel.scatter(x, y, c=[colours[group] for group in own], s=7, linewidths=0, rasterized=True)
    for group, colour in colours.items():
        panels[0].scatter([], [], color=colour, s=7, label=group)
    figure.suptitle(title, x=0.005, horizontalalignment="left", fontweight="bold", fontsize=11)
    _add_legend(figure, markerscale=2)
    return _picture(figure, title)


def labels_by_code(systems: Mapping[str, Mapping[int, Mapping[str, int]]]) -> Picture:
    figure, panels = _small_panels(list(systems), 2.6, share_y=True)
    for panel, counts in zip(panels, systems.values(), strict=True):
        below = np.zeros(len(counts))
        for label, colour in _GROUP_COLOURS.items():
            if any(heights := [own.get(label, 0) for own in counts.values()]):
                panel.bar(list(counts), heights, bottom=below, color=colour, label=label)
                below += heights
        panel.set(xticks=list(counts))
    figure.supxlabel("winning code", fontsize=9)
    figure.supylabel("human answers", fontsize=9)
    _add_legend(figure)
    return _picture(figure, "The labels of the answers that each code wins")
