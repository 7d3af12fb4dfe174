"""The store's tables. Every part of a table has exactly its schema."""

from typing import Any

import pyarrow as pa

from clipgist.extraction.spec import CLIPS
from clipgist.features.base import Feature, steps_of
from clipgist.settings.corpus import REPLAY_TARGETS, VIDEO_TARGETS

VIDEOS, HEATMAPS, LABELS, IMPORTED = "videos", "heatmaps", "labels", "imported"
SCORES, RESPONSES, CAPTIONS, SPLITS = "scores", "responses", "captions", "splits"
FINGERPRINT = "picture_fingerprint"

_CLIP_COLUMNS = [
    ("video_id", pa.string()),
    ("clip_id", pa.string()),
    ("start_s", pa.float64()),
    ("end_s", pa.float64()),
    ("file_id", pa.string()),
    ("clip_number", pa.int32()),
]
_STEP_COLUMNS = [
    ("video_id", pa.string()),
    ("time_s", pa.float64()),
    ("file_id", pa.string()),
    ("step", pa.int32()),
]


def _about_videos(**columns: pa.DataType) -> pa.Schema:
    return pa.schema({"video_id": pa.string(), **columns, "origin": pa.string()})


# In the order of a commit.
SCHEMAS = {
    CLIPS: pa.schema(
        [
            *_CLIP_COLUMNS,
            ("frame_count", pa.int32()),
            ("scene_cut", pa.bool_()),
            ("dark", pa.bool_()),
            ("covered", pa.bool_()),
            (FINGERPRINT, pa.binary()),
        ]
    ),
    VIDEOS: pa.schema(
        [
            ("video_id", pa.string()),
            ("file_id", pa.string()),
            ("source", pa.string()),
            ("fingerprint", pa.string()),
            ("status", pa.string()),
            ("reason", pa.string()),
            ("duration_s", pa.float64()),
            ("lost_clips", pa.list_(pa.int32())),
            ("codec", pa.string()),
            ("width", pa.int32()),
            ("height", pa.int32()),
            ("frame_rate", pa.float64()),
        ]
    ),
    HEATMAPS: pa.schema(
        [
            ("video_id", pa.string()),
            ("name", pa.string()),
            ("origin", pa.string()),
            *((name, pa.list_(pa.float64())) for name in ("bin_start_s", "bin_end_s", "value")),
            ("title", pa.string()),
            ("views", pa.int64()),
            ("invented", pa.bool_()),
            ("whole", pa.bool_()),
            ("sidecar", pa.string()),
            ("on_mismatch", pa.string()),
            ("curve_type", pa.string()),
            ("trend", pa.list_(pa.float64())),
        ]
    ),
    SCORES: _about_videos(target=pa.string(), score=pa.float64()),
    RESPONSES: _about_videos(term=pa.string(), viewer=pa.string(), rt_s=pa.float64()),
    CAPTIONS: _about_videos(caption=pa.string()),
    SPLITS: _about_videos(split=pa.string()),
    LABELS: pa.schema([*_CLIP_COLUMNS, *((name, pa.float64()) for name in REPLAY_TARGETS + VIDEO_TARGETS)]),
}
CLIP_COLUMNS = [name for name, _ in _CLIP_COLUMNS]


def schema_of(feature: Feature) -> pa.Schema:
    """Return the schema of a feature's table. Where a row's status is not `ok`, its features are NaN."""
    return pa.schema([*(_STEP_COLUMNS if steps_of(feature) else _CLIP_COLUMNS), *feature.schema()])


def parquet_options(schema: pa.Schema) -> dict[str, Any]:
    """Return the options with which PyArrow writes every file of a store."""
    texts = [field.name for field in schema if field.type == pa.string()]
    # Statistics would double the time that float16 vectors take, and nobody filters by a vector.
    described = [name for name in schema.names if name != "features"]
    return {"compression": "zstd", "use_dictionary": texts, "write_statistics": described}


def number_column(feature: Feature) -> str:
    """Return the column that numbers a feature's rows within a file."""
    return "step" if steps_of(feature) else "clip_number"


INPUTS_SCHEMA = pa.schema(
    [
        ("file_id", pa.string()),
        ("video_id", pa.string()),
        ("source", pa.string()),
        ("fingerprint", pa.string()),
        ("sample", pa.string()),
        ("start_us", pa.int64()),
        ("blacklist_us", pa.list_(pa.list_(pa.int64()))),
        ("digest", pa.string()),
        ("sidecar_digest", pa.string()),
        ("sidecar_describes", pa.string()),
    ]
)
