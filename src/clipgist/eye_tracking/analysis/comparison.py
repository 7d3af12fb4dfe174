"""Runs the whole comparison, from its inputs to the contents of results.json."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from clipgist.arrays import Floats
from clipgist.errors import UsageError, VideoError
from clipgist.evaluation.metrics import MIN_VIDEOS, Metrics
from clipgist.eye_tracking.analysis import groups, temporal
from clipgist.eye_tracking.analysis.agreement import CENTRE, MODEL, VIDEO_METRICS, ScoreTable, score_all
from clipgist.eye_tracking.analysis.attention import AttentionMaps, TimeCurve, trained_on
from clipgist.eye_tracking.analysis.frame_gaze import VideoGaze
from clipgist.eye_tracking.analysis.inputs import GazeInputs
from clipgist.eye_tracking.analysis.masks import MaskSource
from clipgist.eye_tracking.analysis.summary import paired_differences, summary_sentence
from clipgist.eye_tracking.analysis.things_and_stuff import ClassShares, class_shares, things_and_stuff
from clipgist.eye_tracking.readers.screen import blur_sigma_px
from clipgist.eye_tracking.settings import GazeSettings
from clipgist.messages import abbreviate_list, plural
from clipgist.progress import Progress

_MAX_EMPTY_SHARE = 0.25


@dataclass(frozen=True)
class GazeComparison:
    """Holds the contents of results.json, and the data by video that the tables and pictures need."""

    results: Metrics
    gazes: list[VideoGaze]
    attentions: list[AttentionMaps | None]
    table: ScoreTable


def compare_gaze(inputs: GazeInputs, settings: GazeSettings, progress: Progress) -> GazeComparison:
    """Compare gaze with attention and with the baselines, and run each analysis that has its inputs.

    Raises:
        UsageError: No fixation is on a compared frame.
    """
    random = np.random.default_rng(settings.seed)
    gazes = []
    for video, attention in zip(inputs.videos, inputs.attentions, strict=True):
        candidates = attention.frames.tolist() if attention and attention.is_by_frame else None
        gazes.append(VideoGaze(video, candidates, settings, random))
    if not any(len(gaze.fixations(frame)) for gaze in gazes for frame in range(len(gaze))):
        raise UsageError(
            f"no fixation in {settings.fixations} is on a frame that is compared; "
            "give each an end or a duration"
            + (", or take more frames with --frames 0" if settings.frames else "")
        )
    table, flows = _scores_and_flow(gazes, inputs, random, settings.seed, progress)
    results: Metrics = table.summary() | {"gains": paired_differences(table)}
    results["time"] = temporal.temporal_analysis(gazes, inputs.attentions, flows, table)
    video_columns: dict[str, Floats] = {}
    if inputs.scores is not None:
        video_columns["score"] = inputs.scores
        results["memorability"] = groups.by_memorability(inputs.scores, table)
    if inputs.masks:
        shares = list(_class_shares(gazes, inputs, inputs.masks, progress))
        objects = np.array([video_shares.objects for video_shares in shares])
        video_columns["objects"] = objects
        if np.isfinite(objects).any():
            results["things_and_stuff"] = things_and_stuff(shares, inputs.masks.classes, settings.seed)
            results["complexity"] = groups.by_complexity(objects, table)
    warnings = [*inputs.tally.warnings, *_coverage_warnings(gazes, table)]
    if model := inputs.model:
        seen = np.array(trained_on(model, inputs.videos))
        video_columns["trained_on"] = seen
        results["model"] = {
            "name": model.name,
            "id": model.card.id,
            "kind": model.card.kind,
            "target": model.card.target,
        }
        results["model"]["attention_kind"] = model.scorer.attention_kind
        warnings = [*_leak_warnings(gazes, seen.tolist()), *warnings]
        if MODEL in results and seen.any() and not seen.all():
            results["model_human_unseen"] = table.summary(~seen)[MODEL]
    results = {
        "finding": summary_sentence(results),
        "warnings": warnings,
        "failed": sorted(set(inputs.tally.failed)),
        **results,
        "fixations": _counts(gazes, inputs, settings),
        "settings": settings.model_dump(),
        "videos": list(_video_rows(gazes, table, video_columns)),
    }
    return GazeComparison(results, gazes, inputs.attentions, table)


def _class_shares(
    gazes: Sequence[VideoGaze], inputs: GazeInputs, masks: MaskSource, progress: Progress
) -> Iterator[ClassShares]:
    """Yield each video's shares. A video that cannot be decoded is reported, and its shares are NaN."""
    for number, (gaze, attention) in enumerate(zip(gazes, inputs.attentions, strict=True), 1):
        progress.stage(f"Finding things and stuff in video {number:,} of {len(gazes):,}")
        try:
            yield class_shares(gaze, attention, masks.frame_masks(gaze), masks.classes)
        except VideoError as error:
            inputs.tally.failed.append(str(error))
            yield class_shares(gaze, attention, [], masks.classes)


def _scores_and_flow(
    gazes: Sequence[VideoGaze], inputs: GazeInputs, random: np.random.Generator, seed: int, progress: Progress
) -> tuple[ScoreTable, list[TimeCurve]]:
    """Compute the metrics on this thread, while another decodes the videos for their optical flow."""
    pool = ThreadPoolExecutor(1)
    flows = []
    try:
        pending = [
            pool.submit(temporal.flow_curve, gaze) for gaze in gazes if gaze.video.frame_index.frame_count > 1
        ]
        with threadpool_limits(1, "blas"):  # The matrix products are too small to gain from threads.
            table = score_all(gazes, inputs.attentions, random, seed, progress)
        for number, flow in enumerate(pending, 1):
            progress.stage(f"Measuring motion in video {number:,} of {len(pending):,}")
            try:
                flows.append(flow.result())
            except VideoError as error:
                inputs.tally.failed.append(str(error))
    finally:
        pool.shutdown(cancel_futures=True)
    return table, flows


def _leak_warnings(gazes: Sequence[VideoGaze], seen: Sequence[bool]) -> Iterator[str]:
    if names := [gaze.video.name for gaze, is_seen in zip(gazes, seen, strict=True) if is_seen]:
        yield (
            f"The model was trained on {len(names):,} of these {plural(len(gazes), 'video')} "
            f"({abbreviate_list(names, 3)}), so its figures do not show how it does on new ones."
        )


def _coverage_warnings(gazes: Sequence[VideoGaze], table: ScoreTable) -> Iterator[str]:
    """Warn of too few viewers, fixations or videos."""
    if alone := [gaze.video.name for gaze in gazes if gaze.viewers < 2]:
        yield f"Only one viewer saw {abbreviate_list(alone)}, so there is no agreement between viewers there."
    unscored = np.isnan(table.by_video[CENTRE][:, 0])
    if empty := [gaze.video.name for gaze, is_empty in zip(gazes, unscored, strict=True) if is_empty]:
        yield f"No compared frame of {abbreviate_list(empty)} has a fixation."
    empty_share = np.isnan(np.concatenate(table.by_frame[CENTRE])[:, 0]).mean()
    if empty_share > _MAX_EMPTY_SHARE:
        warning = f"{empty_share:.0%} of the compared frames have no fixation"
        end = np.median([(gaze.video.last.max() + 1) / gaze.video.frame_index.frame_count for gaze in gazes])
        if end < 1 - _MAX_EMPTY_SHARE:
            warning += f"; a usual video's last one is {end:.0%} of the way through"
        yield warning + "."
    if len(gazes) < 2:
        yield f"Intervals need {MIN_VIDEOS} videos, and the shuffled baseline 2."
    elif len(gazes) < MIN_VIDEOS:
        yield f"Intervals need {MIN_VIDEOS} videos."


def _counts(gazes: Sequence[VideoGaze], inputs: GazeInputs, settings: GazeSettings) -> Metrics:
    sigmas = [blur_sigma_px(video.size, settings) for video in inputs.videos]
    return {
        "rows": inputs.tally.rows,
        "kept": sum(len(video.x) for video in inputs.videos),
        "dropped": dict(inputs.tally.dropped.most_common()),
        "viewers": len({viewer for video in inputs.videos for viewer in video.viewer.tolist()}),
        "videos": len(gazes),
        "frames": sum(map(len, gazes)),
        "frames_without_fixations": sum(
            not len(gaze.fixations(frame)) for gaze in gazes for frame in range(len(gaze))
        ),
        "sigma_px": [min(sigmas), max(sigmas)],
    }


def _video_rows(
    gazes: Sequence[VideoGaze], table: ScoreTable, columns: dict[str, Floats]
) -> Iterator[Metrics]:
    for index, gaze in enumerate(gazes):
        row: Metrics = {
            "video": gaze.video.name,
            "viewers": gaze.viewers,
            "fixations": len(gaze.video.x),
            "frames": len(gaze),
        }
        for name, column in columns.items():
            row[name] = column[index].item()
        for comparison, scores in table.by_video.items():
            row[comparison] = dict(zip(VIDEO_METRICS, scores[index].tolist(), strict=True))
        yield row
