"""Implements the `clipgist score` command."""

from collections import Counter
from typing import TYPE_CHECKING, Annotated, Any

import typer

from clipgist import storage
from clipgist.cli.options import ForceOption, ModelOption, QueryOption
from clipgist.cli.output import say, warn
from clipgist.errors import ClipgistError, UsageError
from clipgist.messages import plural
from clipgist.settings.builtin import HIGHLIGHTS
from clipgist.tables.writing import to_csv, to_json

if TYPE_CHECKING:
    from clipgist.models.scores import VideoScore

_ROWS = 40
_BAR = 30

CaptionOption = Annotated[
    list[str] | None,
    typer.Option(metavar="TEXT", help="A description of the video, for a model that reads captions."),
]


def score(
    videos: Annotated[list[str], typer.Argument(metavar="VIDEO...", help="Files, folders or globs.")],
    model: ModelOption = HIGHLIGHTS,
    query: QueryOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a line of JSON for each video.")] = False,
    csv: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write every clip's score to this CSV file.")
    ] = None,
    plot: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="Draw one video's scores over time, as .png, .svg or .pdf."),
    ] = None,
    heatmap: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write one video's curve as JSON in yt-dlp's layout.")
    ] = None,
    top: Annotated[int, typer.Option(metavar="NUMBER", min=0, help="How many top moments to show.")] = 5,
    caption: CaptionOption = None,
    force: ForceOption = False,
) -> None:
    """Score videos: each clip, the whole, and the top moments."""
    from clipgist.models.batch_scoring import name_videos, score_many
    from clipgist.models.folder import CARD
    from clipgist.models.model import load_model
    from clipgist.store.output_kinds import CLIP_SCORES, HEATMAP, TIMELINE
    from clipgist.store.outputs import claim_file

    loaded = load_model(model)
    named = name_videos(videos)
    if (plot or heatmap or caption) and len(named) > 1:
        raise UsageError(f"--caption, --plot and --heatmap take one video, not {len(named):,}")
    inputs = [*videos, *named, f"{model}/{CARD}"]
    csv_file, plot_file, heatmap_file = (
        claim_file(path, kind, option=option, inputs=inputs, force=force) if path else None
        for option, path, kind in (
            ("--csv", csv, CLIP_SCORES),
            ("--plot", plot, TIMELINE),
            ("--heatmap", heatmap, HEATMAP),
        )
    )
    name_counts = Counter(named.values())
    rows = []
    failed = False
    for result in score_many(loaded, named, caption or (), query):
        if isinstance(result, ClipgistError):
            say(f"Error: {result}", err=True)
            failed = True
            continue
        # Only their locations tell two videos of one name apart.
        source = storage.printable(result.location) if name_counts[result.video] > 1 else None
        if as_json:
            say(to_json(result.as_dict(top) | ({"source": source} if source else {})))
        else:
            _print_timeline(result, top, source or result.video)
        if csv_file:
            rows += _csv_rows(result)
        if heatmap_file:
            heatmap_file.write(to_json(result.as_info(), indent=1).encode())
        if plot_file:
            from clipgist.models.plots.timeline import timeline_plot

            plot_file.write(timeline_plot(result, plot_file.format, top))
    if csv_file and rows:
        csv_file.write(to_csv(rows))
    if failed:
        raise typer.Exit(1)


def _csv_rows(result: "VideoScore") -> list[dict[str, Any]]:
    about_video = {
        "video_score": result.score,
        "source": storage.printable(result.location),
        "warnings": " ".join(result.warnings),
        "model_id": result.model_id,
    }
    return [{"video": result.video} | clip.as_dict() | about_video for clip in result.clips]


def _print_timeline(result: "VideoScore", top: int, name: str) -> None:
    from clipgist.video.spans import clock

    clips = result.clips
    lines = [result.target, plural(len(clips), "clip"), *(clips[0].flag_names if len(clips) == 1 else ())]
    say(f"{name}: score {result.score:.3f} ({', '.join(lines)})")
    if len(clips) > 1:
        step = -(-len(clips) // _ROWS)
        groups = [clips[start : start + step] for start in range(0, len(clips), step)]
        means = [sum(clip.score for clip in group) / len(group) for group in groups]
        for group, mean in zip(groups, means, strict=True):
            bar = "█" * (1 + round((_BAR - 1) * (mean - min(means)) / (max(means) - min(means) or 1)))
            flags = ", ".join(dict.fromkeys(flag for clip in group for flag in clip.flag_names))
            times = f"{clock(group[0].start_s):>7} to {clock(group[-1].end_s):>7}"
            say(f"  {times} {mean:7.3f}  {bar:<{_BAR}}  {flags}".rstrip())
        if result.query:
            say(f"Looked for: {result.query}")
        if top:
            moments = ", ".join(f"{clock(c.start_s)} ({c.score:.3f})" for c in result.top_moments(top))
            say(f"Top moments: {moments or 'none stands out'}")
    warn(result.warnings)
