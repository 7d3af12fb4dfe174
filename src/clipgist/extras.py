"""Optional dependencies, and the command that installs one that is missing."""

import re
import shlex
import sys
from importlib.metadata import requires
from importlib.util import find_spec

from clipgist.errors import UsageError


def require(module: str, *, extra: str, need: str, otherwise: str = "") -> None:
    """`need` begins the message, as in "fetch needs yt-dlp", and `otherwise` is a way round."""
    if not find_spec(module):
        raise UsageError(
            f"{need}, from the extra clipgist[{extra}]. Install it with:\n  {install_command(extra)}"
            + (f"\nOr {otherwise}." if otherwise else "")
        )


def install_command(extra: str) -> str:
    """It names the extra's packages, so it works from any folder, however clipgist itself was installed."""
    matches = (
        re.fullmatch(rf"(.+); extra == ['\"]{extra}['\"]", line) for line in requires("clipgist") or ()
    )
    # An environment that uv made has no pip.
    pip = [sys.executable, "-m", "pip", "install"]
    installer = pip if find_spec("pip") else ["uv", "pip", "install", "--python", sys.executable]
    return shlex.join([*installer, *(match[1] for match in matches if match)])
