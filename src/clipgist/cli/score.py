"""`clipgist score`."""

from typing import TYPE_CHECKING, Annotated

import typer

from clipgist import storage
from clipgist.cli.options import ModelOption
from clipgist.cli.output import say, warn
from clipgist.errors import ClipgistError, UsageError, plural
from clipgist.tables.writing import to_csv, to_json

if TYPE_CHECKING:
    from clipgist.models.scores import VideoScore

_ROWS, _BAR = 40, 30

CaptionOption = Annotated[
    list[str] | None,
    typer.Option(metavar="TEXT", help="What one video shows, for a model that reads captions."),
]


def score(
    videos: Annotated[list[str], typer.Argument(metavar="VIDEO...", help="Files, folders or globs.")],
    model: ModelOption,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, one line a video.")] = False,
    csv: Annotated[str | None, typer.Option(metavar="FILE", help="Write every clip's score.")] = None,
    plot: Annotated[
        str | None, typer.Option(metavar="FILE", help="Draw one video: .png, .svg or .pdf.")
    ] = None,
    heatmap: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write one video's curve as JSON in yt-dlp's layout.")
    ] = None,
    top: Annotated[int, typer.Option(metavar="NUMBER", min=0, help="How many top moments to show.")] = 5,
    caption: CaptionOption = None,
) -> None:
    """Score videos: each clip, the whole, and the top moments."""
    from clipgist.models.many import name_videos, score_many
    from clipgist.models.model import load_model

    loaded, named = load_model(model), name_videos(videos)
    if (plot or heatmap or caption) and len(named) > 1:
        raise UsageError(f"--caption, --plot and --heatmap take one video, not {len(named):,}")
    for option, path, suffixes in (
        ("csv", csv, (".csv",)),
        ("plot", plot, (".png", ".svg", ".pdf")),
        ("heatmap", heatmap, (".json",)),
    ):
        if path and not path.lower().endswith(suffixes):
            raise UsageError(f"--{option} {path} must end in {' or '.join(suffixes)}")
        if path and any(storage.is_same(storage.absolute(path), location) for location in named):
            raise UsageError(f"--{option} {path} is one of the videos; name another file")
    if (
        heatmap
        and storage.stat(place := storage.absolute(heatmap))
        and b'"clipgist_model"' not in storage.read(place)
    ):
        raise UsageError(
            f"--heatmap {heatmap} was not written by `score`, and would be lost; name another file"
        )
    rows, failed = [], False
    for result in score_many(loaded, named, caption or ()):
        if isinstance(result, ClipgistError):
            say(f"Error: {result}", err=True)
            failed = True
            continue
        if as_json:
            say(to_json(result.as_dict(top)))
        else:
            _print_timeline(result, top)
        if csv:
            rows += [
                {"video": result.video, **c.as_dict(), "warnings": " ".join(result.warnings)}
                for c in result.clips
            ]
        if heatmap:
            storage.save(storage.absolute(heatmap), to_json(result.as_info(), indent=1).encode())
        if plot:
            from clipgist.reports.timeline import timeline_plot

            storage.save(storage.absolute(plot), timeline_plot(result, plot[-3:].lower(), top))
    if csv and rows:
        storage.save(storage.absolute(csv), to_csv(rows))
    if failed:
        raise typer.Exit(1)


def _print_timeline(result: "VideoScore", top: int) -> None:
    from clipgist.video.spans import clock

    clips = result.clips
    say(f"{result.video}: score {result.score:.3f} ({result.target}, {plural(len(clips), 'clip')})")
    if len(clips) > 1:
        step = -(-len(clips) // _ROWS)
        groups = [clips[start : start + step] for start in range(0, len(clips), step)]
        means = [sum(clip.score for clip in group) / len(group) for group in groups]
        for group, mean in zip(groups, means, strict=True):
            bar = "█" * (1 + round((_BAR - 1) * (mean - min(means)) / (max(means) - min(means) or 1)))
            say(f"  {clock(group[0].start_s):>7} to {clock(group[-1].end_s):>7} {mean:7.3f}  {bar}")
        if moments := result.top_moments(top):
            say("Top moments: " + ", ".join(f"{clock(clip.start_s)} ({clip.score:.3f})" for clip in moments))
    warn(result.warnings)
