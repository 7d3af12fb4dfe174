"""The segments that `highlights` chooses on TVSum, and its crop on the HEVC videos."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.accuracy import tvsum
from benchmarks.accuracy.commands import tvsum_store
from benchmarks.accuracy.highlights import predicted
from benchmarks.accuracy.results import Row, Table, mean_row, resampled
from clipgist import load_model, open_store
from clipgist.editing.plan import Plan
from clipgist.editing.planning import plan_highlights
from clipgist.editing.source import measure_frames
from clipgist.models.kinds.base import EncodedClip
from clipgist.models.scores import ClipScore, ScoreOptions, VideoScore
from clipgist.settings.highlights import ReelSettings
from clipgist.video.flags import Flags
from tools.builtin import gaze_data

SHARE = 0.15
DRAWS = 200
RATINGS = """\
`clipgist predict` scores TVSum's `test` half with `builtin:highlights` and no titles, and the planning
step of `clipgist highlights` chooses up to 15% of each video. The figure is the 20 people's mean rating,
from 1 to 5, over the chosen time. Each baseline takes segments of the same lengths as the reel's, and places
them evenly, at random, or at the opening of the video. The random one is the mean of 200 draws. The last
three rows give the reel's rating minus each baseline's."""
CROPS = """\
Each of the 22 HEVC videos that predicted gaze never saw is cropped as `--aspect 9:16` crops it. A
good crop keeps what people look at, so a fixation counts as lost in each frame in which it lies outside the
crop. The share that is lost is averaged over the videos, and compared with that of a fixed centre crop."""
BASELINES = ("evenly spaced segments", "random segments", "the opening")


def result_of(video: Path, clips: list[ClipScore]) -> VideoScore:
    return VideoScore(video.name, "", "", [], clips[-1].end_s, clips, 0, "", str(video))


def mean_rating(shots: pd.DataFrame, starts: np.ndarray, lengths: np.ndarray) -> float:
    """The mean of the ratings over some segments. `shots` has a `start`, `end` and `value` for each 2 s."""
    edges = [0, *shots.end]
    totals = [0, *np.cumsum(shots.value * (shots.end - shots.start))]
    return float(
        np.sum(np.interp(starts + lengths, edges, totals) - np.interp(starts, edges, totals)) / lengths.sum()
    )


def reel_ratings(shots: pd.DataFrame, plan: Plan) -> list[float]:
    """The mean rating of a reel, and then of each of `BASELINES`."""
    starts, ends = np.array([(segment.start_s, segment.end_s) for segment in plan.segments]).T
    ends = np.minimum(ends, shots.end.max())
    lengths = ends - starts
    spare = shots.end.max() - lengths.sum()

    def spread(shares: np.ndarray) -> float:
        """Rate the segments when each has this share of the unused time before it."""
        return mean_rating(shots, spare * shares + lengths.cumsum() - lengths, lengths)

    count = len(lengths)
    draws = np.sort(np.random.default_rng(0).random((DRAWS, count)))
    return [
        mean_rating(shots, starts, lengths),
        spread((np.arange(count) + 0.5) / count),
        float(np.mean([spread(shares) for shares in draws])),
        spread(np.zeros(count)),
    ]


def filler_verdicts(store: Path) -> dict[str, dict[float, bool]]:
    """For each video, which frames the built-in model takes for titles and the like, as it does in a file."""
    scorer = load_model().scorer
    verdicts = {}
    for video, frames in open_store(store).table("embed").to_pandas().groupby("video_id"):
        rows = scorer.reduce("embed", frames.to_dict("records"), ScoreOptions())
        verdicts[video] = scorer.find_filler([EncodedClip(0, 0, {}, {"embed": rows})])
    return verdicts


def rating_rows(data: Path, work: Path, half: str = "test") -> list[Row]:
    scores = predicted(store := tvsum_store(data, work), work / "reels.parquet", "--query", "")
    filler = filler_verdicts(store)
    curves = pd.read_csv(data / "tvsum/curves.csv")
    files = {path.stem: path for path in (data / "tvsum/videos").iterdir()}
    ratings = []
    for video in tvsum.videos(data, half).index:
        clips = [
            ClipScore(row.start_s, row.end_s, row.score, flags=Flags(row.scene_cut, row.dark, row.covered))
            for row in scores[scores.video_id == video].sort_values("start_s").itertuples()
        ]
        shots = curves[curves.video_id == video]
        result = replace(result_of(files[video], clips), filler=filler[video])
        plan = plan_highlights(result, ReelSettings(seconds=SHARE * shots.end.max()))
        ratings.append(reel_ratings(shots, plan))
    ours, *others = np.array(ratings).T
    pairs = list(zip(BASELINES, others, strict=True))
    return [
        mean_row("**The reel**", ours),
        *(mean_row(name.capitalize(), theirs) for name, theirs in pairs),
        *(mean_row(f"**The reel less {name}**", ours - theirs) for name, theirs in pairs),
    ]


def lost_shares(video: Path, fixations: pd.DataFrame) -> tuple[float, float]:
    """The share of a video's fixations that the product's crop loses, and that a centre crop does."""
    stats = measure_frames(str(video))
    duration_s = stats.pts_us[-1] / 1e6
    result = replace(result_of(video, [ClipScore(0, duration_s, 0)]), frame_stats=stats)
    plan = plan_highlights(result, ReelSettings(seconds=duration_s + 1, aspect="9:16"))
    frames = [frame for segment in plan.segments for frame in segment.frames]
    lefts = np.array([x for segment in plan.segments for x, _ in segment.corners])
    width, height = plan.picture_size
    on_screen = fixations[fixations.x.between(0, width) & fixations.y.between(0, height)]
    since_start = stats.pts_us[frames] / 1000 - on_screen.start_ms.to_numpy()[:, None]
    fixation, frame = np.nonzero(
        (since_start >= 0) & (since_start < on_screen.duration_ms.to_numpy()[:, None])
    )
    x = on_screen.x.to_numpy()[fixation]

    def lost(left) -> float:
        return float(np.mean((x < left) | (x > left + plan.size[0])))

    return lost(lefts[frame]), lost((width - plan.size[0]) / 2)


def crop_rows(data: Path, work: Path, *, held_out: bool = True) -> list[Row]:
    videos = gaze_data.hevc(data, held_out=held_out).groupby("video")
    ours, centre = 100 * np.array([lost_shares(data / "hevc/videos" / name, rows) for name, rows in videos]).T
    return [
        mean_row("**Lost by following predicted gaze**", ours),
        mean_row("Lost by a centre crop", centre),
        resampled(
            "**Fewer lost, as a share of the centre's**",
            lambda a, b: 100 * (1 - a.mean() / b.mean()),
            ours,
            centre,
        ),
    ]


def measure(data: Path, work: Path) -> list[Table]:
    return [
        Table("Reels", RATINGS, "Mean rating", rating_rows(data, work), 2),
        Table("Crops to 9:16", CROPS, "Percent", crop_rows(data, work), 1),
    ]
