"""Holds what all charts share: colours, type and export. Text is drawn as given, never read as a formula."""

import io
import textwrap
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from clipgist.messages import escape_control_chars
from clipgist.video.spans import clock

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
BLUE, ORANGE, GREY, INK = "#0072b2", "#d55e00", "#8a8f98", "#22262b"
WIDTH = 9.0

_STYLE: dict[Any, Any] = {
    "font.size": 9.5,
    "font.family": "sans-serif",
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",  # The browser then finds glyphs for titles in any script.
    "svg.hashsalt": "clipgist",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.axisbelow": True,
    "grid.color": "#e8eaed",
    "legend.frameon": False,
}
_drawing = threading.RLock()  # Matplotlib's settings belong to the whole process.


@contextmanager
def _styled() -> Iterator[None]:
    with _drawing, matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


class Chart(Figure):
    """Keeps its style when it is saved, and shows in a notebook that has not imported pyplot."""

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        """Save the figure, as Matplotlib does."""
        with _styled():
            super().savefig(*args, **kwargs)

    def _repr_png_(self) -> bytes:
        return export(self, "png")


@contextmanager
def canvas(height: float, width: float = WIDTH) -> Iterator[Figure]:
    """Yield a Matplotlib figure of a size in inches. Draw on it inside the `with` block."""
    with _styled():
        yield Chart(figsize=(width, height), layout="constrained")


def export(figure: Figure, kind: str = "svg", mark: str | None = None) -> bytes:
    """Return the figure as a file. `mark` goes into its metadata, so that a later run can recognise it."""
    metadata: dict[str, Any] = {"Date": None} if kind == "svg" else {}
    if mark:
        metadata["Software" if kind == "png" else "Creator"] = mark
    figure.savefig(file := io.BytesIO(), format=kind, dpi=130, metadata=metadata)
    return file.getvalue()


def stamped(svg: bytes, text: str) -> bytes:
    """Return an SVG chart with a line of text in its bottom left corner. The text is not escaped."""
    stamp = f'<text x="2" y="99%" font-family="sans-serif" font-size="8" fill="{ORANGE}">{text}</text></svg>'
    return svg.replace(b"</svg>", stamp.encode())


def time_axis(axes: Any, seconds: float) -> None:
    """Make the x axis run from 0 to `seconds`, with ticks such as 1:30."""
    axes.set_xlim(0, seconds)
    unit = next(unit for unit in (3600, 60, 1) if seconds > 4 * unit or unit == 1)
    ticks = MaxNLocator(6, steps=[1, 2, 3, 5, 10], integer=True).tick_values(0, seconds / unit)
    axes.set_xticks([tick * unit for tick in ticks if tick * unit <= seconds])
    axes.xaxis.set_major_formatter(FuncFormatter(lambda time, _: clock(time)))


def short(text: str, width: int) -> str:
    """Return text on one line, without control characters, and cut to `width` characters."""
    text = " ".join(escape_control_chars(text).replace("\uffff", "").replace("\ufffe", "").split())
    return text if len(text) <= width else text[: width - 1] + "…"


def wrapped(text: str, width: int = 135) -> str:
    """Return text without control characters, in lines of at most `width` characters."""
    return textwrap.fill(escape_control_chars(text), width)
