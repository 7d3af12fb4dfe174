"""Recognises unreadable files by their first bytes, and says what each is and how to make it readable."""

import re

from clipgist.errors import VideoError

CONVERT = "convert it with `ffmpeg -i FILE out.mp4`"
NO_FRAMES = "the file has a header but no readable frames; copy or download it again"
SOUND_ONLY = "the file has sound but no picture"

_ANIMATED = 2
_CONVERT_IMAGE = "which cannot be read; convert it with ImageMagick's `magick FILE out.png`"
_EXPORT = "which cannot be read; export it as an MP4 from its maker's software"
_BROKEN = "is cut short or damaged at its start; copy or download it again"
_UNPACK = "not a video; unpack it, and give the videos inside"

# FFmpeg would find pictures inside some of these, and play them as one video.
_HOLDERS = {
    rb"PK\x03\x04": f"this is a ZIP archive, {_UNPACK}",
    rb"\x1f\x8b\x08": f"this is a gzip archive, {_UNPACK}",
    rb"Rar!\x1a": f"this is a RAR archive, {_UNPACK}",
    rb"7z\xbc\xaf": f"this is a 7-Zip archive, {_UNPACK}",
    rb".{257}ustar[ \0]": f"this is a tar archive, {_UNPACK}",
    rb"%PDF-": "this is a PDF document, not a video",
}
# Each pattern is matched at the start of the file, and the first that matches counts.
_KNOWN = {
    rb"....ftypcrx ": f"this is a camera's raw file, {_EXPORT}",
    rb"....ftyp(?:hei[cxms]|hev[cx]|mif1|msf1|avi[fs])": f"this HEIC or AVIF image {_BROKEN}",
    rb"....(?:styp|moof|sidx)": (
        "this is a segment of a fragmented MP4, without its header; "
        "join them with `cat init.mp4 SEGMENTS > out.mp4`"
    ),
    rb"....(?:ftyp|mdat|wide|moov)": (
        "the MP4 has no readable index, as when a recording or download is cut off; get it again"
    ),
    rb"\x1a\x45\xdf\xa3": f"this Matroska or WebM file {_BROKEN}",
    rb"\x1f\x43\xb6\x75": (
        "this is a piece of a WebM recording, without its header; "
        "join the pieces in order with `cat PIECES > out.webm`"
    ),
    rb"RIFF....AVI ": f"this AVI file {_BROKEN}",
    rb"FLV\x01": f"this FLV file {_BROKEN}",
    rb"OggS": f"this Ogg file {_BROKEN}",
    rb"\x30\x26\xb2\x75": f"this Windows Media file {_BROKEN}",
    rb"\x06\x0e\x2b\x34": f"this MXF file {_BROKEN}",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP": f"this image {_BROKEN}",
    rb"\xff\x0a|\0\0\0\x0cJXL ": f"this is a JPEG XL image, {_CONVERT_IMAGE}",
    rb"\xff\x4f\xff\x51|\0\0\0\x0cjP  ": f"this is a JPEG 2000 image, {_CONVERT_IMAGE}",
    rb"8BPS": f"this is a Photoshop image, {_CONVERT_IMAGE}",
    rb"\x76\x2f\x31\x01": f"this is an OpenEXR image, {_CONVERT_IMAGE}",
    rb"SDPX|XPDS": f"this is a DPX image, {_CONVERT_IMAGE}",
    rb"P[1-7]\s+[#\dW]": f"this is a Netpbm image, {_CONVERT_IMAGE}",
    rb".{128}DICM": f"this is a DICOM image, {_CONVERT_IMAGE}",
    rb".{0,400}<svg": f"this is an SVG drawing, {_CONVERT_IMAGE}",
    rb"....RED[12]": f"this is a RED camera's raw footage, {_EXPORT}",
    rb"ARRI\x12\x34\x56\x78": f"this is an ARRI camera's raw footage, {_EXPORT}",
    rb"CI\x2c\0": f"this is a Phantom camera's Cine file, {_EXPORT}",
    rb"[FCZ]WS[\x01-\x32]": f"this is a Flash (SWF) file, which cannot be read; {CONVERT}",
    rb"\xb7\xd8\x00\x20\x37\x49": f"this is a Windows TV recording (WTV), which cannot be read; {CONVERT}",
    rb"DHAV|DAHUA": f"this is a Dahua recording (DAV), which cannot be read; {CONVERT}",
    rb"BIK[b-k]|KB2[a-n]": f"this is a Bink video, which cannot be read; {CONVERT}",
    rb"caff|#!AMR|MAC |wvpk|\.snd|\x0b\x77|MThd": SOUND_ONLY,
    rb"\0\x05\x16\x07": "this is the metadata that macOS keeps beside a file, not the video itself",
    rb"L\0\0\0\x01\x14\x02\0|book\0\0\0\0mark": "this is a shortcut; give the file that it points to",
    rb"DVDVIDEO-|(?:INDX|MPLS|HDMV)0[123]00": "this is a disc's index; give its VOB, MTS or M2TS files",
    rb".*(?:#EXTM3U|ffconcat|<MPD)": "this is a playlist, not a video; give the video files themselves",
    rb"version https://git-lfs": "this is a Git LFS pointer, not the video; run `git lfs pull`",
    rb"/annex/objects/": "this is a git-annex pointer, not the video; run `git annex get`",
    rb"(?i).*<(?:!doctype )?html": "this is a web page, not a video; download it again",
    rb'\s*(?:<\?xml|\{\s*")': "this is XML or JSON text, not a video, as when a server sends an error",
    rb"\0{512}": "the file starts with nothing but zeros, as an unfinished download does; get it again",
}


def check_kind(head: bytes) -> None:
    """Raise VideoError if a file's first bytes show a kind that FFmpeg would open and misread."""
    if head[8:16] == b"WEBPVP8X" and int.from_bytes(head[20:21]) & _ANIMATED:
        raise VideoError(
            "this is an animated WebP, which cannot be read; "
            "convert it with ImageMagick's `magick FILE out.gif`"
        )
    for pattern, cause in _HOLDERS.items():
        if re.match(pattern, head, re.DOTALL):
            raise VideoError(cause)


def known_cause(head: bytes) -> str | None:
    """Return why a file with these first bytes has no video, or None if its kind is unknown."""
    return next((cause for pattern, cause in _KNOWN.items() if re.match(pattern, head, re.DOTALL)), None)


def why_unreadable(head: bytes) -> str:
    """Say why FFmpeg could not open a file that starts with these bytes."""
    return known_cause(head) or "not a video or image in a supported format; check that it opens in a player"


def why_undecodable(codec: str, tag: str) -> str:
    """Say why a video stream has no decoder, given FFmpeg's name for the codec and the container's FourCC."""
    if tag in ("encv", "drmi"):
        return "its picture is encrypted (DRM); use a copy without protection"
    if tag.startswith(("brst", "brhq", "brv")):
        return f"this is Blackmagic RAW footage, {_EXPORT}"
    if codec not in ("none", "unknown"):
        return f"there is no decoder for its picture's codec, {codec}; {CONVERT}"
    named = f", {tag}" if tag else ""
    return f"there is no decoder for its picture's codec{named}; export it as H.264 from its maker's software"
