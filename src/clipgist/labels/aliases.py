"""Resolves ids that only another file ties to a video, as in MediaEval's captions and Mr. HiSum's splits."""

from collections import defaultdict
from collections.abc import Iterable

from clipgist.labels.annotation import TEST, Annotation, plain_id
from clipgist.labels.heatmap import Heatmap


class Aliases:
    """Holds the file names and addresses that go with each id, in the label files given together."""

    def __init__(self, labels: Iterable[Heatmap | Annotation]) -> None:
        self._rows: defaultdict[str, dict[tuple[str, str | None], Annotation]] = defaultdict(dict)
        for label in labels:
            if isinstance(label, Annotation) and label.row_id and plain_id(label.name) != label.row_id:
                self._rows[label.row_id][label.name, label.split] = label

    def names(self, label: Heatmap | Annotation) -> tuple[str, ...]:
        """Return a label's names, after those that another file of its split gives its id."""
        if isinstance(label, Heatmap):
            return (*self._linked(label.name, None), label.name, *label.other_names)
        if plain_id(label.name) != label.row_id:
            return label.names
        return (*self._linked(plain_id(label.name), label.split), *label.names)

    def _linked(self, row_id: str, split: str | None) -> tuple[str, ...]:
        rows = list(self._rows.get(row_id, {}).values())
        if split:
            in_split = [row for row in rows if row.split == split]
            rows = in_split or [row for row in rows if not row.split or TEST not in (split, row.split)]
        return rows[0].names if len({row.name for row in rows}) == 1 else ()
