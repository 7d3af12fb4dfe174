"""Fixation reports and plain tables, from one file or a folder, with a count of the rows left out."""

import os
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from clipgist import storage
from clipgist.errors import UsageError, plural, some
from clipgist.labels.gaze.columns import Layout, When
from clipgist.settings.gaze import GazeSettings
from clipgist.tables.reading import SUFFIXES, HeaderError

# Data Viewer gives these names to tab-separated text.
_SUFFIXES = (*SUFFIXES, ".xls", ".txt")


class Fixation(NamedTuple):
    video: str
    viewer: str
    x: float
    y: float
    when: When


@dataclass
class Tally:
    """What became of the rows."""

    rows: int = 0
    dropped: Counter[str] = field(default_factory=Counter)
    warnings: list[str] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)
    """Why each video that could not be read could not."""

    def drop(self, reason: str, count: int = 1) -> None:
        if count:
            self.dropped[reason] += count

    def nothing_left(self, source: str) -> UsageError:
        reasons = "; ".join(f"{count:,} {reason}" for reason, count in self.dropped.most_common())
        return UsageError(
            f"no fixation is left of the {plural(self.rows, 'row')} in {source}"
            + "".join(f": {text}" for text in (reasons, some(self.failed, 1)) if text)
        )


def read_fixations(settings: GazeSettings, tally: Tally) -> list[Fixation]:
    reader, location = _Reader(settings, tally), storage.absolute(settings.fixations)
    if storage.stat(location):
        reader.read(location)
    else:
        _read_folder(reader, location, settings, tally)
    if not (fixations := reader.finish()):
        raise tally.nothing_left(settings.fixations)
    return fixations


def _read_folder(reader: "_Reader", folder: str, settings: GazeSettings, tally: Tally) -> None:
    out = storage.absolute(settings.out)
    ours = (f"{out}/tables/", f"{out}/figures/")
    names = [entry.location for entry in storage.walk(folder) if not entry.location.startswith(ours)]
    # Excel keeps a ~$ file beside each one that it has open.
    tables = [name for name in names if name.lower().endswith(_SUFFIXES) and "/~$" not in name]
    if not tables:
        raise UsageError(
            f"{settings.fixations} is neither a file nor a folder with {', '.join(_SUFFIXES)} files"
        )
    skipped = []
    for table in tables:
        try:
            reader.read(table)
        except HeaderError as error:
            skipped.append(storage.printable(os.path.relpath(table, folder)))
            # A table with positions is meant to be read. One without is some other report.
            if not {"x", "y"} <= set(error.lacking) or len(skipped) == len(tables):
                raise
    if skipped:
        tally.warnings.append(f"These files have no x and y, and were passed over: {some(skipped)}.")


class _Reader:
    def __init__(self, settings: GazeSettings, tally: Tally) -> None:
        self._settings, self._tally, self._layout = settings, tally, Layout(settings)
        self._kept: list[tuple[Fixation, tuple[int, float], float]] = []
        self._viewings: dict[tuple[str, str], set[tuple[int, float]]] = {}
        self._repeats: set[float] = set()
        self._earlier: set[str] = set()
        self._files = 0
        self._is_eyelink = self._has_later_viewings = False

    def read(self, location: str) -> None:
        layout, tally, seen = self._layout, self._tally, set()
        self._files += 1
        trials: dict[tuple[str, str], tuple[str, str]] = {}
        for row in layout.rows(location):
            tally.rows += 1
            self._is_eyelink |= "CURRENT_FIX_X" in row.cells
            pair = video, viewer = layout.video(row), layout.text(row, "viewer")
            trial, repeat = layout.viewing(row) if self._settings.first_viewings else (0, 0)
            # Before any filter, which must not turn a later viewing into the first.
            self._viewings.setdefault(pair, set()).add(viewing := (self._files, trial))
            self._repeats.add(repeat)
            if reason := layout.objection(row):
                tally.drop(reason)
                continue
            x, y = row.number(layout.key("x")), row.number(layout.key("y"))
            if x is None or y is None or not video or not viewer:
                tally.drop(f"without a {'video' if not video else 'viewer' if not viewer else 'position'}")
                continue
            own = layout.text(row, "trial"), layout.text(row, "repeat")
            self._has_later_viewings |= trials.setdefault(pair, own) != own
            fixation = Fixation(video, viewer, x, y, layout.when(row))
            seen.add(key := repr((*fixation, own)))
            if key in self._earlier:
                tally.drop("also in another file")
            else:
                self._kept.append((fixation, viewing, repeat))
        self._earlier |= seen

    def finish(self) -> list[Fixation]:
        settings, tally = self._settings, self._tally
        if self._is_eyelink and not settings.screen and settings.placement == "centred":
            tally.warnings.append(
                "EyeLink gives positions on the screen. Without --screen they were taken as the video's own "
                "pixels, which is right only if the video filled the screen at its own size."
            )
        if not settings.first_viewings:
            if self._has_later_viewings:
                tally.warnings.append(
                    "Viewers saw a video more than once, and every viewing counts. "
                    "The paper keeps only the first: add --first-viewings."
                )
            return [fixation for fixation, _, _ in self._kept]
        firsts = {pair: min(viewings) for pair, viewings in self._viewings.items()}
        unrepeated = min(self._repeats, default=0)  # Labs count from 0 or from 1.
        kept = [
            fixation
            for fixation, viewing, repeat in self._kept
            if viewing == firsts[fixation.video, fixation.viewer] and repeat == unrepeated
        ]
        tally.drop("from a later viewing", len(self._kept) - len(kept))
        return kept
