"""Makes test files with PyAV alone, and reads them as the product does."""

from fractions import Fraction
from functools import cache
from itertools import islice

import av
import numpy as np

from clipgist.encoders import networks
from clipgist.extraction.decoding import decode_chunk
from clipgist.extraction.spec import ExtractionSpec, VideoChunk
from clipgist.features.base import FeatureRequest
from clipgist.features.registry import choose_features
from clipgist.settings.extract import ExtractSettings
from clipgist.synthetic.footage import walk_frames
from tests.savings import RememberingNetwork
from tools.processes import leave_real_time

SIZE, RATE = (320, 240), 10
QUALITY = {
    "libx264": {"crf": "8", "preset": "veryfast", "g": "10"},
    "libx264rgb": {"crf": "8", "preset": "veryfast"},
    "libx265": {"crf": "8", "preset": "ultrafast", "x265-params": "log-level=none:keyint=10"},
    "libvpx": {"crf": "4", "b": "20M", "qmax": "6", "g": "10", "deadline": "realtime"},
    "libvpx-vp9": {"crf": "6", "b": "0", "g": "10", "cpu-used": "6"},
    "libsvtav1": {"crf": "6", "g": "10", "preset": "10"},
    "mpeg4": {"qmax": "2", "b": "20M", "bf": "2", "g": "10"},
    "mpeg2video": {"qmax": "2", "b": "20M", "bf": "2", "g": "10"},
    "mjpeg": {"qmin": "1", "qmax": "1"},
}


@cache
def street(seconds=3, rate=RATE, size=SIZE, seed=1):
    """RGB frames of the drawn street."""
    return list(islice(walk_frames(seed=seed, size=size, rate=rate), round(seconds * rate)))


def write(
    path,
    images,
    *,
    codec="libx264",
    pixels="yuv420p",
    rate=RATE,
    times=None,
    matrix=None,
    full_range=False,
    tags=None,
    options=None,
    container_options=None,
    format=None,
    prepare=None,
):
    """Encode RGB images, 8- or 16-bit, shown at `times` or at a constant rate.

    `tags` are set on the encoder, and `prepare(container, stream)` runs before the header is written.
    """
    with open(path, "wb") as file, av.open(file, "w", format=format, options=container_options) as container:
        stream = container.add_stream(codec, Fraction(rate), QUALITY.get(codec, {}) | (options or {}))
        stream.height, stream.width = images[0].shape[:2]
        stream.pix_fmt = pixels
        context = stream.codec_context
        if times is not None:
            stream.time_base = context.time_base = Fraction(1, 1000)
        if full_range:
            context.color_range = 2
        if matrix:
            context.colorspace = {"itu601": 6, "itu709": 1, "bt2020": 9}[matrix]
        for name, value in (tags or {}).items():
            setattr(context, name, value)
        if prepare:
            prepare(container, stream)
        for number, image in enumerate(images):
            frame = av.VideoFrame.from_ndarray(
                np.ascontiguousarray(image), format="rgb24" if image.dtype == np.uint8 else "rgb48le"
            )
            if pixels.startswith("yuv"):
                frame = frame.reformat(
                    format=pixels,
                    dst_colorspace={"bt2020": 9}.get(matrix, matrix),
                    dst_color_range="JPEG" if full_range or "j" in pixels else "MPEG",
                )
            frame.pts = number if times is None else round(times[number] * 1000)
            frame.time_base = 1 / Fraction(rate) if times is None else Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    leave_real_time()
    return path


def remux(source, path, *, shift=0, container_options=None, change=None):
    """Copy the picture into another container, `shift` seconds later. `change` may alter each packet."""
    with av.open(str(source)) as old, av.open(str(path), "w", options=container_options) as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        for packet in old.demux(video=0):
            if packet.size:
                ticks = round(shift / packet.time_base)
                packet.pts, packet.dts, packet.stream = packet.pts + ticks, packet.dts + ticks, stream
                if change:
                    change(packet)
                new.mux(packet)
    return path


def add_silence(container, seconds=3):
    stream = container.add_stream("aac", 8000, layout="mono")
    frame = av.AudioFrame.from_ndarray(
        np.zeros((1, 8000 * seconds), np.float32), format="fltp", layout="mono"
    )
    frame.sample_rate, frame.pts = 8000, 0
    return [*stream.encode(frame), *stream.encode()]


def spec(**settings):
    """The spec of a run of `extract` into a new store, on a machine without a GPU."""
    chosen = ExtractSettings(sources="-", out="-", **settings)
    return ExtractionSpec.of(chosen, choose_features(FeatureRequest(chosen, lambda: False)))


def averages(clip):
    """A decoded clip's distinct average images, each with the rows that it will give."""
    return clip.inputs["gist"].value


def read(path, chunk=None, **settings):
    """A file's clips and its closing report."""
    *clips, end = decode_chunk(VideoChunk("file", str(path), **(chunk or {})), spec(**settings))
    return clips, end


def views(clips):
    """{(start in seconds, window): image}"""
    return {
        (clip.span.start / 1e6, row["window"]): average.image
        for clip in clips
        for average in averages(clip)
        for row in average.rows
    }


def features(images):
    """ResNet's features. Many files decode to the very same image, which is encoded only once."""
    resnet = RememberingNetwork(networks.resnet())
    return np.concatenate([resnet.encode(np.stack([image]), cells=False)[0] for image in images])


def add_sound(source, path, samples, *, rate=48000, codec="aac", start=0, shift=0):
    """The picture of `source` with stereo sound that starts `start` seconds into it, all `shift` later."""
    with av.open(str(source)) as old, av.open(str(path), "w") as new:
        picture, sound = new.add_stream_from_template(old.streams.video[0]), new.add_stream(codec, rate)
        packets = [packet for packet in old.demux(video=0) if packet.size]
        for packet in packets:
            ticks = round(shift / packet.time_base)
            packet.pts, packet.dts, packet.stream = packet.pts + ticks, packet.dts + ticks, picture
        for first in range(0, len(samples), 4800):
            both = np.stack([samples[first : first + 4800]] * 2).astype(np.float32)
            frame = av.AudioFrame.from_ndarray(both, format="fltp", layout="stereo")
            frame.sample_rate, frame.time_base = rate, Fraction(1, rate)
            frame.pts = first + round((start + shift) * rate)
            packets += sound.encode(frame)
        new.mux(sorted([*packets, *sound.encode()], key=lambda packet: packet.dts * packet.time_base))
    return path
