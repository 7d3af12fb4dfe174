"""Declares the settings of `clipgist gaze`."""

import math
import re
from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from clipgist.settings.base import REPEATED, Force, Location, Preset, Settings, TableLocation, one_or_many
from clipgist.settings.columns import parse_columns

Role = Literal[
    "video",
    "viewer",
    "x",
    "y",
    "start_frame",
    "end_frame",
    "start",
    "end",
    "duration",
    "eye",
    "trial",
    "repeat",
]
CONDITION = re.compile(r"\s*([^<>=!]*[^<>=!\s])\s*(<=|>=|!=|==?|<|>)\s*(.*?)\s*")
RECTANGLE = re.compile(r"([1-9]\d{0,4})x([1-9]\d{0,4})(?:([-+]\d{1,5})([-+]\d{1,5}))?")
MASKFORMER = "facebook/maskformer-swin-small-coco"
_SIGMA = re.compile(r"(\d{0,4}\.?\d{1,20})(px|deg)?")
_MAX_SIGMA = 2000


def _normalised(value: Any) -> str:
    """Return a value as lower-case text without spaces. A pair of numbers becomes "1920x1080"."""
    text = "x".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    return "".join(text.lower().split()).replace("\N{MULTIPLICATION SIGN}", "x")


def _screen(value: Any) -> str:
    text = _normalised(value)
    match = RECTANGLE.fullmatch(text)
    if not match or match[3]:
        raise ValueError(f"{value!r} is not a size in pixels, such as 1920x1080")
    return text


def _placement(value: Any) -> str:
    text = _normalised(value).replace("centered", "centred")
    if text not in ("centred", "scaled", "stretched") and not RECTANGLE.fullmatch(text):
        raise ValueError(f"{value!r} is not centred, scaled, stretched, 1280x720 or 1280x720+320+100")
    return text


def _sigma(value: Any) -> str:
    text = re.sub("(degrees?|°)$", "deg", _normalised(value))
    if not (match := _SIGMA.fullmatch(text)) or not float(match[1]):
        raise ValueError(f"{value!r} is not a blur; write pixels (24) or degrees (1deg)")
    return text


def _columns(value: Any) -> tuple[str, ...]:
    return tuple(f"{role}={heading}" for role, heading in parse_columns(value, get_args(Role)).items())


def _condition(text: str) -> str:
    if not (match := CONDITION.fullmatch(text)):
        raise ValueError(f"{text!r} is not a condition, such as block=1,2 or CURRENT_FIX_DURATION>=80")
    if match[2][0] in "<>" and not re.fullmatch(r"[-+]?\d*\.?\d+", match[3]):
        raise ValueError(f"{text!r} needs a number after {match[2]}")
    return text


class GazeSettings(Settings):
    """Holds the options of `clipgist gaze`, which are also the keywords of `clipgist.gaze`."""

    PAPER: ClassVar = {"variant": "paper", "first_viewings": True, "sigma": "13.35", "frames": 7}

    fixations: TableLocation = Field(
        description="An eye tracker's export, a plain table, or a folder of them."
    )
    videos: Location = Field(description="The folder of the videos or images that were shown.")
    out: Location = Field(description="The folder for report.html, results.json and the tables.")
    force: Force = False
    model: Location | None = Field(
        None, description="A folder that `clipgist train` wrote, or builtin:highlights for predicted gaze."
    )
    maps: Location | None = Field(
        None,
        description="Your own maps, in place of --model: a folder with an array for each video, or one "
        ".npz file.",
    )
    preset: Preset = None
    screen: Annotated[str, BeforeValidator(_screen)] | None = Field(
        None,
        description="The screen's size, as in 1920x1080. Without it, x and y are the video's own pixels.",
    )
    placement: Annotated[str, BeforeValidator(_placement)] = Field(
        "centred",
        description="Where the video was on the screen: centred, scaled, stretched, or a size such as "
        "1280x720 or 1280x720+LEFT+TOP.",
    )
    sigma: Annotated[str, BeforeValidator(_sigma)] | None = Field(
        None,
        description="The standard deviation by which fixations are blurred, in screen pixels (24) or "
        "degrees (1deg). By default it is about a degree.",
    )
    screen_width_cm: float | None = Field(
        None, gt=0, description="The screen's width, which is needed for --sigma in degrees."
    )
    distance_cm: float | None = Field(
        None,
        gt=0,
        description="The distance from the eyes to the screen, which is needed for --sigma in degrees.",
    )
    columns: Annotated[tuple[str, ...], BeforeValidator(_columns), REPEATED] = Field(
        (), description="Say which of your columns plays each role, as in video=movie,x=GazeX."
    )
    where: Annotated[
        tuple[Annotated[str, AfterValidator(_condition)], ...], BeforeValidator(one_or_many), REPEATED
    ] = Field(
        (),
        description="Keep only the rows that pass a test, such as 'block=1,2', 'phase!=practice' or "
        "'duration>=80'.",
    )
    eye: Annotated[Literal["both", "left", "right"], BeforeValidator(_normalised)] = Field(
        "both", description="Which eye's rows to use: both, left or right."
    )
    first_viewings: bool = Field(False, description="Keep only the first time that a viewer saw a video.")
    time_unit: Literal["s", "ms", "us", "ns"] | None = Field(
        None,
        description="The unit of times whose heading names none: s, ms, us or ns. By default it is the "
        "tracker's unit, or else s.",
    )
    time_origin: Literal["video", "first-row"] | None = Field(
        None,
        description="When the video starts in the table's times: at time 0 (video), or at each viewing's "
        "first row (first-row).",
    )
    first_frame: int = Field(
        0, ge=0, le=1, description="The number that the table gives a video's first frame."
    )
    frames: int = Field(
        20, ge=0, description="How many evenly spaced frames of each video to compare. 0 takes all."
    )
    variant: Literal["standard", "paper"] = Field(
        "standard",
        description="Where AUC and NSS are measured: at the fixations (standard), or wherever the gaze "
        "map exceeds 0.5 (paper).",
    )
    scores: TableLocation | None = Field(
        None, description="A table of memorability scores. The metrics are then given for each quartile."
    )
    segment: bool = Field(
        False,
        description="Segment the frames with MaskFormer, and report which classes draw gaze and attention.",
    )
    segmenter: Location = Field(
        MASKFORMER, description="The MaskFormer for --segment: its name on Hugging Face, or its folder."
    )
    masks: Location | None = Field(
        None, description="Your own masks of class ids, in place of --segment, laid out like --maps."
    )
    classes: TableLocation | None = Field(
        None, description="A table of each class's id, name and kind (thing or stuff)."
    )
    seed: int = Field(
        0, ge=0, lt=1 << 32, description="The random seed for halving the viewers, shuffling and resampling."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        rectangle = RECTANGLE.fullmatch(self.placement)
        if not self.screen and self.placement != "centred" and not (rectangle and rectangle[3]):
            raise ValueError(f"--placement {self.placement} needs --screen, as in --screen 1920x1080")
        geometry = (self.screen, self.screen_width_cm, self.distance_cm)
        if ((self.sigma or "").endswith("deg") or any(geometry[1:])) and not all(geometry):
            raise ValueError("a blur in degrees needs all of --screen, --screen-width-cm and --distance-cm")
        if (self.sigma_px or 0) > _MAX_SIGMA:
            raise ValueError(f"the blur comes to {self.sigma_px:,.0f} pixels; the limit is {_MAX_SIGMA:,}")
        if self.model and self.maps:
            raise ValueError("give --model or --maps, not both")
        if self.masks and self.segment:
            raise ValueError("give --masks or --segment, not both")
        if self.masks and not self.classes:
            raise ValueError("--masks needs --classes, a table of id, name and kind (thing or stuff)")
        if self.segmenter != MASKFORMER and not self.segment:
            raise ValueError("--segmenter needs --segment")
        if self.classes and not (self.masks or self.segment):
            raise ValueError("--classes needs --masks or --segment")
        return self

    @property
    def screen_size(self) -> tuple[int, int] | None:
        """Return the screen's width and height in pixels, or None without --screen."""
        match = RECTANGLE.fullmatch(self.screen or "")
        return (int(match[1]), int(match[2])) if match else None

    @property
    def sigma_px(self) -> float | None:
        """Return the blur's standard deviation in screen pixels, or None if the options do not fix it."""
        match = _SIGMA.fullmatch(self.sigma or "1deg")
        assert match
        if match[2] != "deg":
            return float(match[1])
        if not (self.screen_size and self.screen_width_cm and self.distance_cm):
            return None
        degree_cm = 2 * self.distance_cm * math.tan(math.radians(0.5))
        return float(match[1]) * degree_cm / self.screen_width_cm * self.screen_size[0]

    @property
    def headings(self) -> dict[str, str]:
        """Return the heading that --columns gives to each role."""
        pairs = (pair.partition("=") for pair in self.columns)
        return {role.strip(): heading.strip() for role, _, heading in pairs}
