"""The ViViT: a transformer over the pixels of short snippets of a clip."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from clipgist.arrays import Floats
from clipgist.errors import ClipgistError
from clipgist.evaluation.derived import DerivedVectors
from clipgist.features.base import Feature
from clipgist.features.pixels import RawPixels
from clipgist.labels.annotation import TRAIN
from clipgist.messages import abbreviate_list
from clipgist.models.kinds.base import ClipColumns, Scores
from clipgist.models.kinds.network import NetworkKind
from clipgist.models.settings import VIVIT_OPTIONS, TrainSettings
from clipgist.models.sources import snippet_sampling, sources_of
from clipgist.store.reader import Store
from clipgist.video.frames import read_frame_index
from clipgist.video.sampling import MOMENT_FRAMES

if TYPE_CHECKING:
    from clipgist.models.fitted import TrainingData
    from clipgist.models.neural.dataset import Batch, NetworkInputs
    from clipgist.models.neural.network import Network

_DEFAULTS = {"heads": 8, "blocks": 4, "best_by": "spearman"}
_FINE_TUNING = {"size": 224, "learning_rate": 3e-5}
_PAPER = {"heads": 8, "blocks": 8, "shift": 0}


class VivitModel(NetworkKind):
    """Reads no stored features, so training and `predict` decode the videos again."""

    kind: ClassVar = "vivit"
    options: ClassVar = VIVIT_OPTIONS
    paper_tables: ClassVar = {
        "heads": (4, 8, 16, 32),
        "blocks": (4, 8, 16, 32),
        "moment_threshold": (0.95, 0.9, 0.85, 0.75),
        "selection": ("single", "double", "multi", "random"),
    }

    @classmethod
    def default_settings(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        tuning = _FINE_TUNING if given.get("pretrained") else {}
        paper = _PAPER if given.get("preset") == "paper" else {}
        return {**_DEFAULTS, **tuning, **paper}

    @classmethod
    def choose_pathways(cls, vectors: DerivedVectors, settings: TrainSettings) -> list[str]:
        return []

    @classmethod
    def training_inputs(cls, data: "TrainingData", settings: TrainSettings, cache: str) -> "NetworkInputs":
        from clipgist.models.neural.snippets import SnippetInputs

        assert data.split
        return SnippetInputs(data.store, data.corpus, data.split[TRAIN], settings, cache, data.display)

    def network_class(self) -> "type[Network]":
        from clipgist.models.neural.vivit import VivitNetwork

        return VivitNetwork

    @property
    def features(self) -> dict[str, Feature]:
        return {RawPixels.kind: RawPixels(snippet_sampling(self.architecture))}

    def batch(self, frames: NDArray[Any], captions: Sequence[str]) -> "Batch":
        from clipgist.models.neural.dataset import Batch

        return Batch(frames.reshape(-1, MOMENT_FRAMES, *frames.shape[-3:]))

    def place_maps(self, maps: Floats, times_s: Floats) -> tuple[Floats, Floats]:
        """Put each tubelet at its middle frame. In a short clip, snippets overlap and share some."""
        depth = self.architecture.tubelet[0]
        middles = times_s.reshape(len(maps), -1)[:, depth // 2 :: depth][:, : maps.shape[1]]
        distinct, places = np.unique(middles.ravel(), return_inverse=True)
        merged = np.zeros((len(distinct), *maps.shape[2:]))
        np.add.at(merged, places, np.concatenate(maps))
        is_reversed = times_s[0] > times_s[-1]
        return (merged[::-1], distinct[::-1]) if is_reversed else (merged, distinct)

    def score_store(self, store: Store, clips: ClipColumns) -> Scores:
        """A file that cannot be decoded again gives NaN and a warning."""
        sampling = snippet_sampling(self.architecture)
        scores = np.full(len(clips["clip_id"]), np.nan)
        problems = []
        self.load()
        for source in sources_of(store, clips):
            snippets = defaultdict(list)
            try:
                source.check()
                even = source.even_snippets(read_frame_index(source.location).pts_us, sampling)
                for snippet, pixels in source.read(even, sampling):
                    snippets[snippet.clip].append(pixels)
                    if len(snippets[snippet.clip]) == sampling.parts:
                        scores[snippet.clip] = self.score_frames(np.concatenate(snippets.pop(snippet.clip)))
            except ClipgistError as error:
                problems.append(str(error))
        warnings = [f"Some files were not scored: {abbreviate_list(problems, 3)}."] if problems else []
        return Scores(scores, None, warnings)
