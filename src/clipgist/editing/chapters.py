"""Writes a plan's segments as WebVTT chapters of the original video."""

from clipgist.editing.plan import Plan

_TIME = r"\d+:\d\d:\d\d\.\d{3}"
PATTERN = rf"WEBVTT\n(?:\n\d+\n{_TIME} --> {_TIME}\nHighlight \d+(?: \(best\))?\n)+"
"""Matches the whole of a file whose titles nobody has changed."""


def chapters_vtt(plan: Plan) -> bytes:
    """Return a WebVTT file with a cue for each segment, at its times in the original video."""
    lines = ["WEBVTT"]
    for number, (segment, rank) in enumerate(zip(plan.segments, plan.ranks, strict=True), 1):
        title = f"Highlight {number} (best)" if rank == 1 else f"Highlight {number}"
        lines += ["", str(number), " --> ".join(map(_timestamp, segment.span)), title]
    return "".join(f"{line}\n" for line in lines).encode()


def _timestamp(time_us: int) -> str:
    seconds, milliseconds = divmod(round(time_us / 1000), 1000)
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{milliseconds:03}"
