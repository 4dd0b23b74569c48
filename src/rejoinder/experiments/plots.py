"""The report's pictures."""

import io
import math
from collections.abc import Mapping, Sequence
from itertools import chain

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rejoinder.evaluation.bootstrap import Estimate
from rejoinder.evaluation.document import Picture
from rejoinder.experiments.curves import Curve
from rejoinder.experiments.distances import Distances
from rejoinder.experiments.study import Point

_BLUE = "#1f5fa8"
_ORANGE = "#c2570c"
_GREY = "#777777"
_GROUP_COLOURS = {
    "yes": "#009e73",
    "no": "#d55e00",
    "conditional": "#0072b2",
    "neither": "#aaaaaa",
    "states": _BLUE,
    "asks": _ORANGE,
}
_SPLIT_STYLES = {"train": ("training", _BLUE, "-"), "valid": ("validation", _ORANGE, "o-")}  # name, colour and line
_MAX_PANELS_ACROSS = 5


def against_chance(figures: Mapping[str, tuple[Mapping[str, Estimate], float]]) -> Picture:
    """`figures` has, for each panel, every system's estimate and the value of random replies."""
    first_estimates, _ = next(iter(figures.values()))
    names = list(first_estimates)
    figure, panels = _panels(len(figures), 1.3 + 0.24 * len(names))
    for panel, (title, (estimates, chance)) in zip(panels, figures.items(), strict=True):
        in_order = [estimates[name] for name in names]
        values = [estimate.value for estimate in in_order]
        panel.errorbar(values, names, xerr=_error_bars(in_order), fmt="o", color=_BLUE)
        panel.axvline(chance, color=_GREY, linestyle="--", label="random replies")
        panel.set(title=title, ylim=(len(names) - 0.5, -0.5))
        panel.locator_params(axis="x", nbins=5)
        panel.grid(axis="y", alpha=0.25)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower right", frameon=False)
    return _picture(figure, "Each system's figures with their intervals, beside those of random replies")


def sweep(weights: Sequence[float], figures: Mapping[str, tuple[Sequence[Estimate], Sequence[float]]]) -> Picture:
    """`figures` has, for each panel, our estimate at each weight and the published values, if any."""
    figure, panels = _panels(len(figures), 3.2)
    for panel, (title, (ours, published)) in zip(panels, figures.items(), strict=True):
        values = [estimate.value for estimate in ours]
        panel.errorbar(weights, values, yerr=_error_bars(ours), fmt="o-", color=_BLUE, label="ours")
        if len(published) == len(weights):
            panel.plot(weights, published, "s--", color=_ORANGE, label="published")
        panel.set(title=title, xlabel="contrastive weight")
        panel.legend(frameon=False)
    return _picture(figure, "Figures against the contrastive weight")


def distances(curves: Distances) -> Picture:
    figure, panels = _panels(2, 3.2)
    for panel, (name, title) in zip(panels, {"mean_distance": "μ", "variance_distance": "σ²"}.items(), strict=True):
        for (way, figures), colour in zip(curves.items(), (_BLUE, _ORANGE), strict=True):
            panel.plot(range(1, len(figures[name]) + 1), figures[name], "o-", color=colour, label=way)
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
        for split, curve in chain.from_iterable(seed.items() for seed in seeds):
            name, colour, style = _SPLIT_STYLES[split]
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
    colours = _group_colours({group for _, groups in panels_of.values() for group in groups})
    for panel, (points, groups) in zip(panels, panels_of.values(), strict=True):
        x, y = np.array(points).T
        panel.scatter(x, y, c=[colours[group] for group in groups], s=7, linewidths=0, rasterized=True)
    for group, colour in colours.items():
        panels[0].scatter([], [], color=colour, s=7, label=group)
    figure.suptitle(title, x=0.005, horizontalalignment="left", fontweight="bold", fontsize=11)
    _add_legend(figure, markerscale=2)
    return _picture(figure, title)


def _group_colours(groups: set[str]) -> dict[str, str | tuple[float, ...]]:
    palette = colormaps["tab20"]([*range(0, 20, 2), *range(1, 20, 2)])  # its strong colours first
    in_order = sorted(groups, key=lambda group: (len(group), group))  # so that code 2 comes before code 10
    return {
        group: _GROUP_COLOURS.get(group) or tuple(palette[index % len(palette)]) for index, group in enumerate(in_order)
    }


def labels_by_code(systems: Mapping[str, Mapping[int, Mapping[str, int]]]) -> Picture:
    """Each system has its counts of answers, by code and label."""
    figure, panels = _small_panels(list(systems), 2.6, share_y=True)
    for panel, counts in zip(panels, systems.values(), strict=True):
        below = np.zeros(len(counts))
        for label, colour in _GROUP_COLOURS.items():
            heights = [by_label.get(label, 0) for by_label in counts.values()]
            if any(heights):
                panel.bar(list(counts), heights, bottom=below, color=colour, label=label)
                below += heights
        panel.set(xticks=list(counts))
    figure.supxlabel("winning code", fontsize=9)
    figure.supylabel("human answers", fontsize=9)
    _add_legend(figure)
    return _picture(figure, "The labels of the answers that each code wins")


def _panels(count: int, height: float) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(4.6 * count, height), layout="constrained")
    panels = list(figure.subplots(1, count, squeeze=False)[0])
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, panels


def _small_panels(titles: Sequence[str], height: float, share_y: bool = False) -> tuple[Figure, list[Axes]]:
    """The panels stand in rows that are about equally full, with room for a legend on the right."""
    rows = math.ceil(len(titles) / _MAX_PANELS_ACROSS)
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
    file = io.BytesIO()
    figure.savefig(file, format="svg", dpi=150, metadata={"Date": None})
    return Picture(file.getvalue(), description)


def _error_bars(estimates: Sequence[Estimate]) -> np.ndarray:
    distances = [(estimate.value - estimate.low, estimate.high - estimate.value) for estimate in estimates]
    return np.array(distances).clip(min=0).T
