"""Puts a heatmap on its video's clock before it is stored: in seconds, and cut as the download was."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import starmap

from clipgist.errors import UsageError
from clipgist.inputs.identity import InputFile
from clipgist.labels.downloads import UnknownCutsError
from clipgist.labels.heatmap import Heatmap, Length, Mismatch, TimeUnit
from clipgist.labels.units import in_seconds, last_time, spans_video, suspected_unit
from clipgist.labels.youtube import read_download

_UNIT_WORDS = {"ms": "milliseconds", "percent": "percent of the video", "fraction": "fractions of the video"}


def curves_in_seconds(
    curves: Mapping[str, Heatmap],
    lengths: Mapping[str, Length],
    files: Mapping[str, InputFile],
    unit: TimeUnit | None,
    on_mismatch: Mismatch | None,
) -> tuple[dict[str, Heatmap], list[str]]:
    """Return each video's curve in seconds, and an error for each file or curve whose unit is in doubt.

    `files` has the file of each video that is not ready-cut.
    """
    # A table has one unit, so if one of its curves seems not to be in seconds, all of them are in doubt.
    groups: defaultdict[tuple[str, str], dict[str, Heatmap]] = defaultdict(dict)
    for video_id, heatmap in curves.items():
        groups[heatmap.origin, video_id if heatmap.whole else ""][video_id] = heatmap
    converted = {}
    errors = []
    for group in groups.values():
        doubt = None if unit else _unit_error(group, lengths, on_mismatch)
        if doubt:
            errors.append(doubt)
            continue
        for video_id, heatmap in group.items():
            try:
                _refuse_section(heatmap, files.get(video_id))
                converted[video_id] = in_seconds(heatmap, heatmap.unit or unit or "s", lengths.get(video_id))
            except ValueError as error:
                errors.append(f"{heatmap.origin}, video {heatmap.name!r}: {error}")
    return converted, errors


def _unit_error(
    curves: Mapping[str, Heatmap], lengths: Mapping[str, Length], on_mismatch: Mismatch | None
) -> str | None:
    """Return an error message if the curves state no unit and their times do not look like seconds."""
    unsure = []
    for video_id, heatmap in curves.items():
        length = lengths.get(video_id)
        # Stretching a curve to its video makes its unit irrelevant.
        if length and not heatmap.unit and not (on_mismatch == "stretch" and length.exact):
            unsure.append((heatmap, length))
    suspicion = suspected_unit(unsure)
    if not suspicion:
        return _position_error(unsure)
    unit, heatmap, length = suspicion
    remedy = f"give --time-unit {unit}" if length.exact or unit == "ms" else "write them in seconds"
    return (
        f"{heatmap.origin}: the times of {heatmap.name!r} run to {last_time(heatmap):,.10g} and its "
        f"{'video' if length.exact else 'last clip'} ends at {length.seconds:,.1f} s, so they look like "
        f"{_UNIT_WORDS[unit]}. If they are, {remedy}; if they are seconds, give --time-unit s"
    )


def _position_error(curves: Sequence[tuple[Heatmap, Length]]) -> str | None:
    """Return an error message if positions state no unit, and as seconds would span none of their videos."""
    if not curves or not all(heatmap.positions for heatmap, _ in curves) or any(starmap(spans_video, curves)):
        return None
    heatmap, length = curves[0]
    return (
        f"{heatmap.origin}: the positions of {heatmap.name!r} run to {last_time(heatmap):,.10g} and its "
        f"{'video' if length.exact else 'last clip'} ends at {length.seconds:,.1f} s, so their unit "
        "is not known. Give --time-unit s, ms, percent or fraction"
    )


def _refuse_section(heatmap: Heatmap, file: InputFile | None) -> None:
    """Raise ValueError if retention by shares of a whole video would be laid over a section of it."""
    if file and heatmap.curve_type == "retention" and heatmap.unit in ("percent", "fraction"):
        with suppress(UsageError):
            download = None if file.has_outdated_sidecar() else read_download(file.sidecar)
            if download and download.section:
                raise ValueError(
                    "its times are shares of the whole video, and the store has only a section of that; "
                    "write them in seconds, or extract the whole video"
                )


def cut_as_downloaded(
    heatmap: Heatmap, file: InputFile | None, length: Length | None, on_mismatch: Mismatch
) -> Heatmap:
    """Return the part of a curve that a downloaded section, or a download with cuts, holds.

    If the curve's own file does not say how the video was downloaded, the info file beside `file` may.
    """
    download = heatmap.download
    is_too_long = length and length.exact and heatmap.excess(length.seconds) > 0
    if not download and is_too_long and file and not file.has_outdated_sidecar():
        with suppress(UsageError):
            download = read_download(file.sidecar)
    if not download:
        return heatmap
    try:
        kept = download.kept(heatmap.length, length.seconds if length and length.exact else None)
        return heatmap.cut_to(kept) if kept else heatmap
    except UnknownCutsError as error:
        if on_mismatch != "skip" or (length and not heatmap.excess(length.seconds)):
            return heatmap
        raise UsageError(
            f"{heatmap.origin}: the heatmap cannot be placed, since the video's {error}. "
            "Download the video again without --sponsorblock-remove or --remove-chapters"
        ) from error
    except ValueError as error:
        raise UsageError(f"{heatmap.origin}: {error}") from error
