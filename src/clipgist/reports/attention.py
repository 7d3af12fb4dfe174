"""A scored video's attention, in each of the forms in which it can be seen."""

from clipgist.models.scores import VideoScore


def draw_attention(result: VideoScore, kind: str) -> bytes:
    """A `png` sheet or an `mp4` video. Each loads only the library that it needs."""
    if kind == "png":
        from clipgist.reports.timeline import attention_sheet, frames_sheet

        return attention_sheet(result) if result.is_linear else frames_sheet(result)
    from clipgist.reports.film import attention_film

    return attention_film(result)
