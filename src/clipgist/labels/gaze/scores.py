"""How memorable each watched video is."""

from collections.abc import Sequence

from clipgist import storage
from clipgist.labels.gaze.names import Names
from clipgist.tables.reading import read_rows


def read_scores(source: str, videos: Sequence[str]) -> list[float | None]:
    rows = read_rows(storage.absolute(source), required={"video": ("file",), "score": ("mem_score",)})
    scores = {row.text("video"): row.number("score") for row in rows}
    names = Names(scores, source)
    return [scores.get(names.find(video) or "") for video in videos]
