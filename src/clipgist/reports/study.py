"""`study`: a store in; report.html, results.json, tables and figures out."""

import json
import posixpath
from collections.abc import Iterator, Mapping
from typing import Any

from clipgist import storage
from clipgist.analysis.replay import Study, run_study
from clipgist.errors import UsageError
from clipgist.progress import Progress
from clipgist.reports import charts
from clipgist.reports.canvas import stamped
from clipgist.reports.footage import Footage
from clipgist.reports.page import render
from clipgist.settings.base import PathLike
from clipgist.settings.study import StudySettings
from clipgist.store.reader import Store, open_store
from clipgist.tables.writing import to_csv, to_json

REPORT, RESULTS = "report.html", "results.json"
_SECTIONS = ("features", "paired", "windows", "checks", "per_video", "top_moments")
_STRIPS, _WINNERS = 3, 2


def study(
    store: PathLike | None = None,
    out: PathLike | None = None,
    *,
    config: PathLike | None = None,
    progress: bool = True,
    **settings: Any,
) -> dict[str, Any]:
    """Run the replay study, and give what results.json holds. The settings are those of `clipgist study`."""
    chosen = StudySettings.load(config, store=store, out=out, **settings)
    opened, folder = open_store(chosen.store), storage.absolute(chosen.out)
    earlier = _earlier_files(folder)
    with Progress(shown=progress) as display:
        found = run_study(opened, chosen, display)
        display.stage("Drawing the report")
        figures = dict(_charts(found))
        pictures = _pictures(opened, found) if "pictures" in chosen.experiments else None
    # These travel without the report, so each says for itself where its labels are invented.
    mark = {"labels": "invented"} if found.corpus.invented else {}
    files = {f"tables/{name}.csv": to_csv([r | mark for r in rows]) for name, rows in _tables(found) if rows}
    files |= {
        f"figures/{name}.svg": stamped(svg, "Invented labels") if mark else svg
        for name, svg in figures.items()
    }
    files[REPORT] = render("study.html", charts=figures, pictures=pictures, **found.results)
    files[RESULTS] = to_json(found.results | {"files": list(files)}, indent=2).encode() + b"\n"
    for name, data in files.items():
        storage.save(f"{folder}/{name}", data)
    for entry in (e for part in ("tables", "figures") for e in storage.walk(f"{folder}/{part}")):
        # An earlier study's table must not pass for one of this study's.
        if (name := posixpath.relpath(entry.location, folder)) in earlier and name not in files:
            storage.delete(entry.location)
    return dict(json.loads(files[RESULTS]))


def _earlier_files(folder: str) -> set[str]:
    if storage.stat(folder):
        raise UsageError(f"--out {folder} is a file; name a folder")
    if not storage.stat(location := f"{folder}/{RESULTS}"):
        return set()
    try:
        return set(json.loads(storage.read(location))["files"])
    except (ValueError, KeyError, TypeError) as error:
        raise UsageError(f"{location} is not from a study, and would be lost; name another --out") from error


def _charts(found: Study) -> Iterator[tuple[str, bytes]]:
    results = found.results
    rows = {name: results.get(name, {}).get("rows", []) for name in _SECTIONS}
    if own := [row for row in rows["features"] if row["target"] == results["settings"]["target"]]:
        yield "features", charts.feature_comparison(own)
    if rows["windows"]:
        yield "windows", charts.window_curve(rows["windows"])
    if found.headline:
        yield "curves", charts.replay_curves(found.headline, results["videos"])
    titles = {video["video_id"]: video["title"] for video in results["videos"]}
    for number, comparison in enumerate(results.get("per_video", {}).get("comparisons", ()), 1):
        yield f"per-video-{number}", charts.video_differences(comparison, titles)
    for number, name in enumerate(dict.fromkeys(row["features"] for row in rows["top_moments"]), 1):
        yield (
            f"top-moments-{number}",
            charts.moment_grids([r for r in rows["top_moments"] if r["features"] == name]),
        )


def _pictures(store: Store, found: Study) -> dict[str, Any]:
    footage, ids = Footage(store, found.corpus), [video.video_id for video in found.corpus.videos]
    windows = list(store.windows())
    winners: dict[str, Any] = {}
    for comparison in found.results.get("per_video", {}).get("comparisons", ()):
        for winner, loser, sign in (("first", "second", 1), ("second", "first", -1)):
            leads = sorted(
                ((sign * gain, video) for video, gain in comparison["gains"].items()), reverse=True
            )
            strips = [footage.frames(video) for lead, video in leads[:_WINNERS] if lead > 0]
            winners[f"Where {comparison[winner]} beats {comparison[loser]} by most"] = strips
    spread = ids[:: -(-len(ids) // _STRIPS)]
    return {"windows": [footage.windows(video, windows) for video in spread], "winners": winners}


def _tables(found: Study) -> Iterator[tuple[str, list[dict[str, Any]]]]:
    results = found.results
    for name in _SECTIONS:
        yield name, [dict(_flat(row)) for row in results.get(name, {}).get("rows", ())]
    yield "videos", results["videos"]
    yield "differences_from_paper", results["differences_from_paper"]
    if run := found.headline:
        columns = {name: found.corpus[name] for name in ("video_id", "clip_id", "start_s", "end_s")}
        columns |= {
            "fold": run.validation.folds.fold,
            "label": run.validation.target,
            "predicted": run.predicted,
        }
        if results["settings"]["target"] == "weighted":
            standardised = run.validation.standardised(run.validation.target, run.predicted)
            columns |= dict(zip(("label_standardised", "predicted_standardised"), standardised, strict=True))
        rows = zip(*(column.tolist() for column in columns.values()), strict=True)
        yield "predictions", [dict(zip(columns, row, strict=True)) for row in rows]


def _flat(row: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """One column for each figure, text first."""
    for name, value in sorted(row.items(), key=lambda item: not isinstance(item[1], str)):
        if name in ("interval", "intervals"):
            for figure, ends in (value if name == "intervals" else {name: value}).items():
                yield from zip(
                    (f"{prefix}{figure}_low", f"{prefix}{figure}_high"), ends or (None, None), strict=True
                )
        elif isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{name}_")
        else:
            yield prefix + name, " ".join(f"{item:g}" for item in value) if isinstance(value, list) else value
