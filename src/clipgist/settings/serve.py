"""Declares the settings of the service."""

from pydantic import Field

from clipgist.settings.base import Locations, Settings
from clipgist.settings.builtin import HIGHLIGHTS, MEMORABILITY

API_KEY = "CLIPGIST_API_KEY"


class ServiceSettings(Settings):
    """Holds the settings of the Ray Serve application, which a Serve config gives as its `args`."""

    model: Locations = Field(
        (HIGHLIGHTS, MEMORABILITY),
        min_length=1,
        description="Models, each as PATH or NAME=PATH. The first is the default.",
    )
    allow_anonymous: bool = Field(False, description=f"Serve beyond loopback without {API_KEY}.")
    max_upload_mb: float = Field(4000, gt=0, description="The largest upload, in millions of bytes.")
    max_minutes: float = Field(240, gt=0, le=2880, description="The longest video.")
    max_uploads: int = Field(
        32, ge=1, le=1000, description="Uploads in flight, beyond which the answer is 429."
    )
    timeout_seconds: float = Field(3600, gt=0, description="The longest that a request may take.")
    idle_seconds: float = Field(
        60, gt=0, description="Give up on an upload that sends nothing for this long."
    )


class ServeSettings(ServiceSettings):
    """Holds the settings of `clipgist serve`: the application's, and the address to listen on."""

    host: str = Field("127.0.0.1", min_length=1, description=f"Any but loopback needs {API_KEY}.")
    port: int = Field(8000, ge=1, le=65535, description="The port to listen on.")
