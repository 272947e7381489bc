"""A PNG for each benchmark: a panel for each metric, a colour for each provider."""

import colorsys
import io
import itertools
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from nightbench.reports.results import Measure, Results
from nightbench.reports.text import figure, printable

# Okabe and Ito's colours, which readers with any kind of colour blindness can tell apart.
_OWN_COLOURS = {"triton": "#0072B2", "torch": "#E69F00"}
_OTHER_COLOURS = ("#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#666666", "#F0E442", "#000000")
MOST_PANELS = 4
MOST_BARS = 240
_BAR_INCHES = 0.22
STYLE: Any = {"text.parse_math": False, "font.size": 9, "axes.spines.top": False, "axes.spines.right": False}


def provider_colours(tables: Sequence[Results]) -> dict[str, str]:
    others = sorted({line.provider for table in tables for line in table.lines} - _OWN_COLOURS.keys())
    return _OWN_COLOURS | dict(zip(others, palette(), strict=False))


def palette() -> Iterator[str]:
    yield from _OTHER_COLOURS
    for step in itertools.count():
        # The golden ratio keeps each hue far from the last few. Darker or paler, they differ from those above too.
        yield to_hex(colorsys.hls_to_rgb((0.75 + step * 0.618034) % 1, (0.27, 0.8)[step % 2], 0.65))


def draw(results: Results, colours: dict[str, str], caption: str) -> Figure:
    providers = list(dict.fromkeys(line.provider for line in results.lines))
    every_shape = list(dict.fromkeys(line.shape for line in results.lines))
    shapes = every_shape[: max(1, MOST_BARS // len(providers))]
    measures = results.measures[:MOST_PANELS]
    notes = [results.context, caption]
    if len(shapes) < len(every_shape) or len(measures) < len(results.measures):
        notes.append(
            f"The first {len(shapes)} of {len(every_shape)} cases and {len(measures)} of "
            f"{len(results.measures)} metrics; summary.md has all."
        )
    if flags := sorted({flag for line in results.lines for flag in line.flags}):
        notes.append(f"* flagged: {', '.join(flags)}")
    labels = [wrapped(shape, 44) for shape in shapes]
    label_lines = max(label.count("\n") + 1 for label in labels)
    shape_inches = max(_BAR_INCHES * (len(providers) + 0.5), 0.16 * label_lines)
    width = max(7, 3.1 * len(measures) + 0.075 * min(44, max(map(len, shapes))))
    subtitle = "\n".join(wrapped(note, int(width * 13)) for note in notes if note)
    height = 1.5 + 0.17 * subtitle.count("\n") + shape_inches * len(shapes)
    with mpl.rc_context(STYLE):
        chart = Figure(figsize=(width, height + 0.3), dpi=110, layout="constrained")
        body = chart.subfigures(1, 1, squeeze=False)[0, 0]
        chart.suptitle(wrapped(results.benchmark, 70), x=0.01, ha="left", fontsize=13, fontweight="bold")
        body.suptitle(subtitle, x=0.01, ha="left", fontsize=9, color="#444444")
        panels = body.subplots(1, len(measures), sharey=True, squeeze=False)[0]
        for panel, measure in zip(panels, measures, strict=True):
            _draw_panel(panel, results, measure, shapes, {name: colours[name] for name in providers})
        panels[0].set_yticks(range(len(shapes)), labels)
        panels[0].set_ylim(len(shapes) - 0.5, -0.5)
        if any(providers):
            swatches = [Patch(color=colours[name]) for name in providers]
            # matplotlib hides a label that starts with an underscore.
            names = [f" {wrapped(name or '(none)', 30)}" for name in providers]
            chart.legend(swatches, names, loc="outside lower center", ncols=min(len(names), 4), frameon=False)
    return chart


def to_png(chart: Figure) -> bytes:
    image = io.BytesIO()
    with mpl.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # drawn as a box; the tables have the text
        chart.savefig(image, format="png")
    return image.getvalue()


def _draw_panel(panel: Axes, results: Results, measure: Measure, shapes: list[str], colours: dict[str, str]) -> None:
    thickness = 0.8 / len(colours)
    rows = {shape: at for at, shape in enumerate(shapes)}
    for order, (provider, colour) in enumerate(colours.items()):
        lines = [
            line
            for line in results.lines
            if line.provider == provider and line.shape in rows and measure in line.values
        ]
        places = [rows[line.shape] - 0.4 + (order + 0.5) * thickness for line in lines]
        bars = panel.barh(places, [line.values[measure] for line in lines], thickness * 0.92, color=colour)
        texts = [figure(line.values[measure]) + ("*" if line.flags else "") for line in lines]
        panel.bar_label(bars, texts, padding=3, fontsize=8)
    direction = f"\n{measure.better} is better" if measure.better else ""
    panel.set_title(wrapped(measure.title, 36) + direction, loc="left", fontsize=9.5)
    panel.margins(x=0.24)
    panel.locator_params(axis="x", nbins=4)
    panel.tick_params(axis="y", length=0)
    panel.grid(axis="x", color="#e5e5e5")
    panel.set_axisbelow(True)


def wrapped(text: str, width: int) -> str:
    return textwrap.fill(printable(text), width, max_lines=4, placeholder=" ...")
