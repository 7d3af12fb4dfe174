"""The models that come with clipgist, and need no training."""

from clipgist.models.builtin.base import gaze_of
from clipgist.models.builtin.registry import KINDS, is_builtin, load

__all__ = ["KINDS", "gaze_of", "is_builtin", "load"]
