"""The style and the colors of every plot."""

import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

# Okabe and Ito's colors, which color-blind readers can tell apart, without their yellow.
_SAFE_COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333")
COLORS = (*_SAFE_COLORS, "#882255", "#999933", "#999999")
_STYLE: Any = {
    "text.parse_math": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "neuroevo",
    "pdf.fonttype": 42,  # journals refuse Type 3 fonts
    "font.size": 8,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "axes.titlesize": 9,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e6e6e6",
    "grid.linewidth": 0.5,
    "legend.frameon": False,
}
# Matplotlib writes these unless they are set to None.
_METADATA = {
    "svg": ("Date", "Creator", "Format", "Type"),
    "png": ("Software",),
    "pdf": ("CreationDate",),
}


def color(index: int) -> str:
    return COLORS[index % len(COLORS)]


@contextmanager
def styled() -> Iterator[None]:
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        yield


class StyledFigure(Figure):
    """A figure that saves in the style, some of which Matplotlib reads only then."""

    def savefig(self, *arguments: Any, **keywords: Any) -> None:
        with styled():
            super().savefig(*arguments, **keywords)


def rendered(draw: Callable[[], Figure], kind: str, dpi: int = 200) -> bytes:
    """Draws a figure in the style, and returns it as a png, svg or pdf file."""
    file = io.BytesIO()
    with styled():
        draw().savefig(file, format=kind, dpi=dpi, metadata=dict.fromkeys(_METADATA[kind]))
    return file.getvalue()
