"""Describes the bodies of the service's answers, for OpenAPI."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from clipgist.editing.preview import Playback
from clipgist.models.card import About, Cutting, Training
from clipgist.models.scores import AttentionKind
from clipgist.models.settings import Architecture


class ScoredClip(BaseModel):
    """Holds one clip's score and flags, with its times in seconds."""

    start_s: float = Field(examples=[0])
    end_s: float = Field(examples=[10])
    score: float = Field(examples=[0.42])
    scene_cut: bool = Field(description="The clip has a cut in it.", examples=[False])
    dark: bool = Field(description="The picture is nearly black for most of the clip.", examples=[False])
    covered: bool = Field(description="The picture is nearly flat for most of the clip.", examples=[False])
    closing: bool = Field(description="This is the extra clip that ends with the video.", examples=[False])


class Score(BaseModel):
    """Holds the scores of one video and of each of its clips."""

    video: str = Field(description="The upload's file name.", examples=["clip.mp4"])
    model: str = Field(examples=["replay"])
    model_id: str = Field(description="The `id` in the model's card.", examples=["3f9c2a71b04e"])
    kind: str = Field(
        description="ridge, attention, vivit, a built-in model's method, or a kind from another package.",
        examples=["ridge"],
    )
    target: str = Field(examples=["heat"])
    score: float = Field(description="The mean over the clips, less the closing one.", examples=[0.42])
    usual_score: float = Field(description="The mean of what the model learnt from.", examples=[0.31])
    warnings: list[str] = Field(description="Reasons not to trust the scores.", examples=[[]])
    duration_s: float = Field(examples=[10])
    query: str | None = Field(description="The text that was looked for, if any.", examples=[None])
    top_moments: list[ScoredClip] = Field(
        description="The peaks that stand out, best first. There may be none."
    )
    clips: list[ScoredClip]


class AttendedClip(ScoredClip):
    """Holds one clip's score, with where and when the model looked."""

    times_s: list[float] = Field(
        description="The times of the T pictures that the model saw.", examples=[[5]]
    )
    temporal: list[float] = Field(description="Each picture's weight.", examples=[[1]])
    spatial: list[list[list[float]]] = Field(
        description="T x rows x columns. See `attention_kind` and `attention_crop`.",
        examples=[[[[0.0086] * 7] * 7]],
    )


class PicturedMoment(ScoredClip):
    """Holds a top moment, with its pictures if they were asked for."""

    frame_image: str | None = Field(
        None,
        description="With `pictures`, the middle or the most attended frame: a JPEG as a data: address.",
    )
    overlay_image: str | None = Field(None, description="The same, with the attention drawn over it.")
    average_image: str | None = Field(
        None, description="What the model saw: the clip's average image or, if by frame, the frame again."
    )


class Attention(Score):
    """Holds the scores of one video, with each clip's attention."""

    top_moments: list[PicturedMoment]  # type: ignore[assignment]
    clips: list[AttendedClip]  # type: ignore[assignment]
    attention_kind: AttentionKind = Field(
        description="contribution: a clip's cells are signed, and add up to its score. attention: they are "
        "a network's weights, and add up to 1. gaze: they are predicted shares of people's gaze, likewise."
    )
    attention_by_frame: bool = Field(description="The pictures are the video's frames, and not averages.")
    attention_crop: float = Field(
        description="The centred share of the picture's width and height that the cells tile.",
        examples=[0.875],
    )
    best_clip: PicturedMoment | None = Field(
        None, description="With `pictures`, the clip that is pictured where there is no top moment."
    )


class NewJob(BaseModel):
    """Names a job that has been accepted."""

    id: str = Field(description="Keep it private, as it cannot be guessed.", examples=["9f" * 16])


class JobStatus(NewJob):
    """Says how a job stands. Of a cancelled one, no more is kept than that and its expiry."""

    status: Literal["queued", "running", "done", "failed", "cancelled"]
    progress: float = Field(description="From 0 to 1.", examples=[0.4])
    seconds_left: float | None = Field(None, description="An estimate, while it is running.")
    error: str | None = Field(None, description="Why it failed.")
    video: str | None = Field(None, examples=["clip.mp4"])
    model: str | None = Field(None, examples=["builtin:highlights"])
    query: str = ""
    captions: list[str] = []
    created_at: datetime | None = None
    expires_at: datetime | None = Field(None, description="When it will be deleted, once it has ended.")


class JobWithResult(JobStatus):
    """Says how a job stands, and holds its result once it is done."""

    playback: Playback | None
    result: Attention | None


class Jobs(BaseModel):
    """Lists jobs."""

    jobs: list[JobStatus]


class ServedModel(BaseModel):
    """Holds a model's card, less the list of the videos that it learnt from."""

    name: str = Field(examples=["replay"])
    id: str = Field(examples=["3f9c2a71b04e"])
    date: str | None = Field(description="The day on which it was trained.", examples=["2027-01-08"])
    kind: str = Field(examples=["ridge"])
    target: str = Field(examples=["heat"])
    warnings: list[str]
    clips: Cutting
    pathways: list[str] = Field(examples=[["gist:full"]])
    features: dict[str, dict[str, Any]]
    network: Architecture | None
    held_out: dict[str, Any] | None
    trained_on: Training
    reads_query: bool = Field(description="Whether it takes `query`.")
    about: dict[str, About] | None = Field(description="A built-in model's data, terms, figures and limits.")


class Limits(BaseModel):
    """States the largest upload that the service takes, and how long it keeps a job."""

    max_upload_mb: float
    max_minutes: float
    max_megapixels: float
    job_hours: float


class Models(BaseModel):
    """Lists the loaded models, the default one, and the limits on uploads."""

    default: str = Field(examples=["replay"])
    models: list[ServedModel]
    limits: Limits


class Health(BaseModel):
    """Holds the answer to a health check."""

    status: str = Field(examples=["ok"])
