"""Draws each work's speed against its fastest peer. `python -m dev.benchmarks.chart speed.json` draws it again."""

import sys
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from dev.benchmarks import results

_INK, _FAINT = "#1f2328", "#d1d9e0"
_COLOURS = {"Reaches the goal": "#0b5cad", "Reaches what it must": "#79b8e8", "Misses": "#e8833a"}
_MARKS = {
    "Must reach": {"marker": "|", "markersize": 15, "markeredgewidth": 2},
    "Goal": {"marker": "D", "markersize": 5, "markerfacecolor": "white"},
}
# The same figures give the same file, and its text stays text.
_STYLE = {"svg.hashsalt": "speed", "svg.fonttype": "none", "font.size": 9.5, "text.color": _INK}


def draw(found, file):
    """A bar is the slowest door. The picture has its own white ground, so it reads the same on a dark page."""
    found = list(found)
    rows, ratios = range(len(found)), [min(result.ratios.values()) for result in found]
    with matplotlib.rc_context(_STYLE):
        figure = Figure(figsize=(8.5, 1.3 + 0.3 * len(found)), layout="constrained", facecolor="white")
        figure.get_layout_engine().set(w_pad=0.15, h_pad=0.08)
        axes = figure.subplots()
        axes.barh(rows, ratios, height=0.6, color=list(map(_colour, found, ratios)))
        for mark, target in zip(_MARKS.values(), ("must", "goal"), strict=True):
            axes.plot([getattr(result.work, target) for result in found], rows, linestyle="", color=_INK, **mark)
        axes.set_yticks(rows, [result.work.title for result in found])
        axes.set(xlim=(0, None), ylim=(len(found) - 0.4, -0.6), axisbelow=True)
        axes.set_xlabel("Times as fast as the fastest peer")
        axes.xaxis.set_major_formatter("{x:g}\N{MULTIPLICATION SIGN}")
        axes.grid(axis="x", color=_FAINT, linewidth=0.6)
        figures = axes.secondary_yaxis("right")
        figures.set_yticks(
            rows, [f"{results.times(ratio)}  {result.peer}" for result, ratio in zip(found, ratios, strict=True)]
        )
        for each in (axes, figures):
            each.spines[:].set_visible(False)
            each.tick_params(length=0)
        legend = [Patch(color=colour, label=label) for label, colour in _COLOURS.items()]
        legend += [Line2D([], [], linestyle="", color=_INK, label=label, **mark) for label, mark in _MARKS.items()]
        figure.legend(handles=legend, loc="outside upper center", ncols=len(legend), frameon=False)
        figure.savefig(file, metadata={"Date": None, "Creator": None} if file.suffix == ".svg" else None)


def _colour(result, ratio):
    goal, must, miss = _COLOURS.values()
    return miss if ratio < result.work.must else must if ratio < result.work.goal else goal


if __name__ == "__main__":
    source = Path(sys.argv[1])
    draw(results.load(source).values(), source.with_suffix(".svg"))
