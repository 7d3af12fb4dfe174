"""Writes a plan as a CMX 3600 edit decision list (EDL) that refers to the original file."""

import posixpath

from clipgist.editing.plan import MARK, Plan
from clipgist.editing.timecode import Timecodes
from clipgist.messages import escape_control_chars

_TITLE_LENGTH = 70


def timeline_edl(plan: Plan) -> bytes:
    """Return an EDL with a cut for each segment, at the video's frame rate and in its timecode."""
    rate = plan.frame_rate
    timecodes = Timecodes.of(plan.timecode, rate.fps)
    name = escape_control_chars(" ".join(posixpath.basename(plan.video).splitlines()))
    channels = "AA/V" if plan.sound == plan.location else "V"
    lines = [
        f"TITLE: {f'{name} highlights'[:_TITLE_LENGTH]}",
        f"FCM: {'DROP FRAME' if timecodes.dropped else 'NON-DROP FRAME'}",
    ]
    recorded = 0
    for number, segment in enumerate(plan.segments, 1):
        start, end = (timecodes.first + round(rate.position(time)) for time in segment.span)
        times = " ".join(map(timecodes.text, (start, end, recorded, recorded + end - start)))
        # AX is the reel name of footage that comes from no tape. Editors find the file by the clip's name.
        lines += ["", f"{number:03}  AX       {channels:<5} C        {times}", f"* FROM CLIP NAME: {name}"]
        if number == 1:
            lines.append(f"* COMMENT: {MARK}")
        recorded += end - start
    return "".join(f"{line}\r\n" for line in lines).encode()
