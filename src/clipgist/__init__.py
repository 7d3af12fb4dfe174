"""Finds which moments of a video people replay and remember.

`extract` makes a store of features from videos, and `add_labels` labels it. `load_dataset` gives its
arrays, `study` measures how well they predict its labels, and `train` fits a model that scores videos.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from clipgist.editing.highlights import Highlights, Reel, highlights
    from clipgist.errors import ClipgistError, UsageError, VideoError
    from clipgist.evaluation.dataset import Dataset, load_dataset
    from clipgist.evaluation.duplicates import Duplicate, Duplicates, find_duplicates
    from clipgist.eye_tracking.report.writing import gaze
    from clipgist.fetching.fetch import fetch
    from clipgist.models.comparison import Comparison, compare
    from clipgist.models.model import Model, load_model
    from clipgist.models.prediction import Prediction, predict
    from clipgist.models.recognition import Moments, moments
    from clipgist.models.scores import Attention, ClipScore, VideoScore
    from clipgist.models.training import train
    from clipgist.pipeline.extraction import Summary, extract
    from clipgist.pipeline.grid import grid
    from clipgist.reports.grid import GridResult
    from clipgist.reports.result import Report
    from clipgist.reports.study import study
    from clipgist.retrieval.results import SearchHit, SearchResults
    from clipgist.retrieval.search import search
    from clipgist.store.importing import ImportSummary, import_vectors
    from clipgist.store.labelling import LabelSummary, add_labels
    from clipgist.store.reader import Store, open_store
    from clipgist.store.removal import RemovalSummary, remove

    __version__: str

__all__ = [
    "Attention",
    "ClipScore",
    "ClipgistError",
    "Comparison",
    "Dataset",
    "Duplicate",
    "Duplicates",
    "GridResult",
    "Highlights",
    "ImportSummary",
    "LabelSummary",
    "Model",
    "Moments",
    "Prediction",
    "Reel",
    "RemovalSummary",
    "Report",
    "SearchHit",
    "SearchResults",
    "Store",
    "Summary",
    "UsageError",
    "VideoError",
    "VideoScore",
    "add_labels",
    "compare",
    "extract",
    "fetch",
    "find_duplicates",
    "gaze",
    "grid",
    "highlights",
    "import_vectors",
    "load_dataset",
    "load_model",
    "moments",
    "open_store",
    "predict",
    "remove",
    "search",
    "study",
    "train",
]

_MODULES = {
    "Attention": "models.scores",
    "ClipScore": "models.scores",
    "ClipgistError": "errors",
    "Comparison": "models.comparison",
    "Dataset": "evaluation.dataset",
    "Duplicate": "evaluation.duplicates",
    "Duplicates": "evaluation.duplicates",
    "GridResult": "reports.grid",
    "Highlights": "editing.highlights",
    "ImportSummary": "store.importing",
    "LabelSummary": "store.labelling",
    "Model": "models.model",
    "Moments": "models.recognition",
    "Prediction": "models.prediction",
    "Reel": "editing.highlights",
    "RemovalSummary": "store.removal",
    "Report": "reports.result",
    "SearchHit": "retrieval.results",
    "SearchResults": "retrieval.results",
    "Store": "store.reader",
    "Summary": "pipeline.extraction",
    "UsageError": "errors",
    "VideoError": "errors",
    "VideoScore": "models.scores",
    "add_labels": "store.labelling",
    "compare": "models.comparison",
    "extract": "pipeline.extraction",
    "fetch": "fetching.fetch",
    "find_duplicates": "evaluation.duplicates",
    "gaze": "eye_tracking.report.writing",
    "grid": "pipeline.grid",
    "highlights": "editing.highlights",
    "import_vectors": "store.importing",
    "load_dataset": "evaluation.dataset",
    "load_model": "models.model",
    "moments": "models.recognition",
    "open_store": "store.reader",
    "predict": "models.prediction",
    "remove": "store.removal",
    "search": "retrieval.search",
    "study": "reports.study",
    "train": "models.training",
}


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that `clipgist --help` and the decoder's process start quickly.
    if name == "__version__":
        return import_module("importlib.metadata").version("clipgist")
    if name not in _MODULES:
        raise AttributeError(f"module 'clipgist' has no attribute {name!r}")
    return getattr(import_module(f"clipgist.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__", *(name for name in globals() if name.startswith("__"))]
