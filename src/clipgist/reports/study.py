"""Runs the replay study on a store, and writes its report.html, results.json, tables and figures."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from clipgist.analysis.replay import Study, run_study
from clipgist.canvas import export, stamped
from clipgist.progress import Progress
from clipgist.reports import charts, label_charts
from clipgist.reports.bundle import REPORT, Bundle, flatten_row
from clipgist.reports.footage import Footage
from clipgist.reports.page import render
from clipgist.reports.result import Draw, Report
from clipgist.settings.base import PathLike
from clipgist.settings.signatures import keywords_from
from clipgist.settings.study import StudySettings
from clipgist.store.reader import Store, open_store
from clipgist.tables.writing import to_csv

_SECTIONS = ("features", "paired", "added", "windows", "checks", "per_video", "top_moments")
_STRIPS = 3
_WINNERS = 2


@keywords_from(StudySettings)
def study(
    store: PathLike | None = None,
    out: PathLike | None = None,
    *,
    config: PathLike | None = None,
    progress: bool = True,
    **settings: Any,
) -> Report:
    """Measure how well a store's features predict replays, write a report, and return its results.

    The other keywords are the options of `clipgist study`.

    Args:
        store: A store with labels.
        out: The folder for report.html, results.json, the tables and the figures.
        config: A TOML file of settings, which the other arguments override.
        progress: Whether to show progress on standard error.
    """
    chosen = StudySettings.load(config, store=store, out=out, **settings)
    opened = open_store(chosen.store)
    bundle = Bundle(chosen.out, "a study", "headline", inputs=[chosen.blacklist], force=chosen.force)
    with Progress(shown=progress) as display:
        finished = run_study(opened, chosen, display)
        display.stage("Drawing the report")
        drawings = dict(_charts(finished))
        svgs = {name: export(draw()) for name, draw in drawings.items()}
        pictures = _pictures(opened, finished) if "pictures" in chosen.experiments else None
    # These travel without the report, so each says for itself where its labels are invented.
    mark = {"labels": "invented"} if finished.corpus.invented else {}
    stamp = "Invented labels" if mark else ""
    tables = {name: [row | mark for row in rows] for name, rows in _tables(finished) if rows}
    files = {f"tables/{name}.csv": to_csv(rows) for name, rows in tables.items()}
    files |= {f"figures/{name}.svg": stamped(svg, stamp) if stamp else svg for name, svg in svgs.items()}
    files[REPORT] = render("study.html", charts=svgs, pictures=pictures, **finished.results)
    return Report(bundle.write(files, finished.results), tables, drawings, stamp)


def _charts(finished: Study) -> Iterator[tuple[str, Draw]]:
    results = finished.results
    rows = {name: results.get(name, {}).get("rows", []) for name in _SECTIONS}
    if target_rows := [row for row in rows["features"] if row["target"] == results["settings"]["target"]]:
        yield "features", partial(charts.feature_comparison, target_rows)
    if rows["windows"]:
        yield "windows", partial(charts.window_curve, rows["windows"])
    yield "targets", partial(label_charts.curves_and_targets, finished.corpus)
    yield "curve-spread", partial(label_charts.curve_spread, results["videos"])
    if finished.headline:
        yield "curves", partial(charts.replay_curves, finished.headline, results["videos"])
    titles = {video["video_id"]: video["title"] for video in results["videos"]}
    for number, comparison in enumerate(results.get("per_video", {}).get("comparisons", ()), 1):
        yield f"per-video-{number}", partial(charts.video_differences, comparison, titles)
    for number, name in enumerate(dict.fromkeys(row["features"] for row in rows["top_moments"]), 1):
        yield (
            f"top-moments-{number}",
            partial(charts.moment_grids, [r for r in rows["top_moments"] if r["features"] == name]),
        )


def _pictures(store: Store, finished: Study) -> dict[str, Any]:
    footage = Footage(store, finished.corpus)
    ids = [video.video_id for video in finished.corpus.videos]
    windows = list(store.windows())
    winners: dict[str, Any] = {}
    for comparison in finished.results.get("per_video", {}).get("comparisons", ()):
        for winner, loser, sign in (("first", "second", 1), ("second", "first", -1)):
            leads = sorted(
                ((sign * gain, video) for video, gain in comparison["gains"].items()), reverse=True
            )
            best = [video for lead, video in leads[:_WINNERS] if lead > 0]
            strips = [
                strip(video) for video in best for strip in (footage.consecutive_frames, footage.frames)
            ]
            winners[f"Where {comparison[winner]} beats {comparison[loser]} by most"] = strips
    spread = ids[:: -(-len(ids) // _STRIPS)]
    return {"windows": [footage.windows(video, windows) for video in spread], "winners": winners}


def _tables(finished: Study) -> Iterator[tuple[str, list[dict[str, Any]]]]:
    results = finished.results
    for name in _SECTIONS:
        yield name, [dict(flatten_row(row)) for row in results.get(name, {}).get("rows", ())]
    yield "videos", results["videos"]
    yield "differences_from_paper", results["differences_from_paper"]
    if run := finished.headline:
        columns = {name: run.evaluator.held_out[name] for name in ("video_id", "clip_id", "start_s", "end_s")}
        columns |= {
            "fold": run.evaluator.fold,
            "label": run.evaluator.truth,
            "predicted": run.predicted,
        }
        if results["settings"]["target"] == "weighted":
            standardised = run.evaluator.standardised(run.evaluator.truth, run.predicted)
            columns |= dict(zip(("label_standardised", "predicted_standardised"), standardised, strict=True))
        rows = zip(*(column.tolist() for column in columns.values()), strict=True)
        yield "predictions", [dict(zip(columns, row, strict=True)) for row in rows]
