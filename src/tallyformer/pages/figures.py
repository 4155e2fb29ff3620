"""Plots as matplotlib figures, for a paper."""

from __future__ import annotations

from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from tallyformer.pages.plots import FAILURE_COLOUR, Plot

_INCHES = (5.5, 3.4)  # the width of a paper's text


def draw(plot: Plot, ax: Axes) -> None:
    """Draw the plot on these axes. The legend has users' names, which are not read as LaTeX."""
    legend = {}
    for name, points, colour, dashes in plot.styled:
        lengths, values = [x.length for x in points], [x.value for x in points]
        marker = "." if len(points) < 40 else ""
        [legend[name]] = ax.plot(lengths, values, color=colour, marker=marker, label=name)
        legend[name].set_dashes(dashes)
        legend[name].set_clip_on(False)
        for point in points:
            if point.interval:
                ax.vlines(point.length, *point.interval, color=colour, alpha=0.3, linewidth=3)
    if failures := [x[:2] for points in plot.curves.values() for x in points if x.failed]:
        [legend["a word fails"]] = ax.plot(
            *zip(*failures, strict=True), "D", color=FAILURE_COLOUR, markersize=4, clip_on=False
        )
    for side, axis in (("x", plot.x), ("y", plot.y)):
        if axis.linear_to is not None:
            getattr(ax, f"set_{side}scale")("asinh", linear_width=axis.linear_to)
        drawn = getattr(ax, f"{side}axis")
        drawn.set_ticks(list(axis.ticks), list(axis.ticks.values()))
        drawn.set_minor_locator(NullLocator())
        drawn.set_label_text(axis.title, parse_math=False)
        ax.set(**{f"{side}lim": (min(axis.ticks), max(axis.ticks))})
    ax.grid(axis="y", alpha=0.3)
    ax.spines[["top", "right"]].set_visible(False)
    if not legend:
        ax.text(0.5, 0.5, plot.summary, ha="center", transform=ax.transAxes)
        return
    box = ax.legend(legend.values(), legend, fontsize="small", frameon=False)
    if len(legend) > 4:  # it would cover the curves
        box.set_loc("upper left")
        box.set_bbox_to_anchor((1, 1))
    for text in box.get_texts():
        text.set_parse_math(False)


def save(plot: Plot, path: Path, kind: str) -> None:
    """Write the plot as a ``pdf``, ``svg`` or ``png`` file, with the same bytes each time."""
    # Publishers refuse the Type 3 fonts that matplotlib would put in a PDF.
    with matplotlib.rc_context({"pdf.fonttype": 42, "svg.hashsalt": "tallyformer"}):
        figure = Figure(figsize=_INCHES, layout="constrained")
        draw(plot, figure.add_subplot())
        undated = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}.get(kind)
        figure.savefig(path, format=kind, dpi=300, metadata=undated)
