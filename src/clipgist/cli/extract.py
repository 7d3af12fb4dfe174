"""Implements the `clipgist extract` command."""

from collections import Counter
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

import typer

from clipgist.cli.options import options_from
from clipgist.cli.output import counts, show
from clipgist.messages import plural
from clipgist.settings.extract import ExtractSettings

if TYPE_CHECKING:
    from clipgist.pipeline.stage_times import StageTime


@options_from(ExtractSettings)
def extract(
    *,
    prompts: Annotated[
        list[str] | None,
        typer.Option(
            "--prompts", "--prompt", metavar="TEXT", help="In place of the paper's two. Repeat it for more."
        ),
    ] = None,
    **settings: Any,
) -> None:
    """Cut videos into clips, and store each clip's features as Parquet.

    Running it again does only what is missing, and cuts clips as the store's are cut.
    """
    from clipgist.pipeline import extraction
    from clipgist.progress import format_rate

    summary = extraction.extract(settings.pop("sources") or None, prompts=prompts or None, **settings)
    statuses = {"ok": summary.files - len(summary.problems), **Counter(p.status for p in summary.problems)}
    speed = f"nothing new to compute ({summary.seconds:.1f} s)"
    if summary.new_clips:
        rate = summary.new_clips / summary.seconds
        speed = f"{format_rate(rate)} clips a second ({summary.seconds:.1f} s, start-up included)"
    lines: dict[str, str | list[str]] = {
        "Files": counts(statuses),
        "Clips": f"{summary.clips:,}, of which {summary.new_clips:,} were worked on in this run",
        "Features": ", ".join(summary.features),
        "Speed": speed,
        **(
            {"Stages": _describe_stages(summary.stages), "Advice": summary.advice}
            if summary.new_clips
            else {}
        ),
        "Store": summary.out,
    }
    show(lines, summary.problems)
    if not summary.ok:
        raise typer.Exit(1)


def _describe_stages(stages: Mapping[str, "StageTime"]) -> list[str]:
    """Return a line for each stage, with its time and how busy its workers were."""
    times = {name: f"{stage.seconds:,.1f} s" for name, stage in stages.items()}
    width = max(map(len, times.values()))
    lines = []
    for name, stage in stages.items():
        busy = "" if stage.busy is None else f"  {stage.busy:>4.0%} busy, {plural(stage.workers, 'worker')}"
        lines.append(f"{name:<10}{times[name]:>{width}}{busy}")
    return lines
