"""Defines what a search returns."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from clipgist.results import data_frame, short_repr
from clipgist.store.reader import Store

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


class SearchHit(NamedTuple):
    """Holds one clip that a search found. Times are in seconds, on the video's clock."""

    video_id: str
    start_s: float
    end_s: float
    score: float
    """A cosine similarity, from -1 to 1. It ranks the clips of one search, and is not a probability."""
    clip_id: str
    time_s: float
    """When the best frame is shown. It is the clip's middle if the features are not those of frames."""
    keywords: list[str]
    """The clip's keywords, which is empty if the store has none for it."""


class SearchResults(list[SearchHit]):
    """Lists the clips that a search found, best first.

    Attributes:
        store: The store that was searched.
        text: The text that was searched for, if any.
        like: The clip that was given as an example, if any.
        features: The features that were searched, as `--features` names them.
        warnings: A sentence for each reason why some clips could not be searched.
    """

    def __init__(
        self,
        hits: Iterable[SearchHit],
        *,
        store: Store,
        text: str | None,
        like: SearchHit | None,
        features: str,
        warnings: list[str],
    ) -> None:
        super().__init__(hits)
        self.store = store
        self.text = text
        self.like = like
        self.features = features
        self.warnings = warnings

    def __repr__(self) -> str:
        query = {"text": self.text, "like": self.like and self.like.clip_id}
        given = {name: value for name, value in query.items() if value}
        return short_repr(self, **given, features=self.features, clips=[hit.clip_id for hit in self])

    def describe_query(self) -> str:
        """Say what was searched for, as in `"a dog", like tokyo@305.000`."""
        phrases = [self.text and f'"{self.text}"', self.like and f"like {self.like.clip_id}"]
        return ", ".join(phrase for phrase in phrases if phrase)

    def to_pandas(self) -> "pd.DataFrame":
        """Return a row for each clip, with the fields of `SearchHit` as its columns."""
        return data_frame(self, SearchHit._fields)

    def plot(self) -> "Figure":
        """Draw a contact sheet with each clip's best frame, which is read from the video's file."""
        from clipgist.retrieval.sheet import draw_sheet

        return draw_sheet(self).figure
