"""One colour for each provider, in every chart of every run."""

import colorsys
import itertools
import zlib
from collections.abc import Iterable
from typing import NamedTuple

# Okabe and Ito's colours and Paul Tol's, which readers with any kind of colour blindness can tell apart.
_KNOWN = {
    "": "#0072B2",
    "triton": "#0072B2",
    "torch": "#E69F00",
    "pytorch": "#E69F00",
    "torch-compile": "#009E73",
    "onednn": "#D55E00",
    "cublas": "#D55E00",
    "xetla": "#CC79A7",
    "cudnn": "#CC79A7",
    "cutlass": "#56B4E9",
    "liger": "#7A68C8",
    "huggingface": "#999933",
}
_MARKERS = "osD^vPX*"
_HATCHES = ("///", "...", "xxx", "\\\\\\", "ooo", "+++", "---")


class Style(NamedTuple):
    colour: str
    marker: str  # matplotlib's
    hatch: str = ""


def colour_of(name: str) -> str:
    """By the name alone, so that it stays when other providers come and go. Each shows on white and on black."""
    if name in _KNOWN:
        return _KNOWN[name]
    hue, shade = divmod(zlib.crc32(name.encode(errors="replace")) % (360 * 3), 3)
    parts = colorsys.hls_to_rgb(hue / 360, (0.36, 0.43, 0.5)[shade], 0.55)
    return "#" + "".join(f"{round(255 * part):02X}" for part in parts)


def styles(names: Iterable[str]) -> dict[str, Style]:
    """For one chart. Colours that were not chosen to go together may be alike, so their bars get patterns too."""
    hatches, found = itertools.cycle(_HATCHES), dict[str, Style]()
    for name, marker in zip(dict.fromkeys(names), itertools.cycle(_MARKERS)):
        colour = colour_of(name)
        is_plain = not found or (name in _KNOWN and all(colour != each.colour for each in found.values()))
        found[name] = Style(colour, marker, "" if is_plain else next(hatches))
    return found
