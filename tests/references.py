"""Slow, plain versions of the method, which share no code with clipgist."""

from functools import cache

import av
import cv2
import numpy as np
import torch
import torchvision
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.torch import load_file
from torchvision import transforms

_normalise = transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
_resize = transforms.Compose([transforms.Resize((256, 256), antialias=True), transforms.CenterCrop(224)])


@cache
def _resnet():
    model = torchvision.models.resnet50()
    weights = hf_hub_download(
        "timm/resnet50.tv_in1k", "model.safetensors", revision="78f3ecfdb38e06d9b8397f662e7ab8fee96026fa"
    )
    model.load_state_dict(load_file(weights))
    model.fc = torch.nn.Identity()
    return model.eval().to(memory_format=torch.channels_last)


def resnet(views):
    """torchvision's float32 features of 224 x 224 x 3 images from 0 to 1."""
    with torch.inference_mode():
        batch = _normalise(torch.from_numpy(np.stack(views)).float().permute(0, 3, 1, 2))
        return torch.cat([_resnet()(part) for part in batch.split(4)]).numpy()


def view(image):
    """Resize and crop: as a PNG would be if the image is uint8, and in floating point otherwise."""
    if image.dtype == np.uint8:
        return np.asarray(_resize(Image.fromarray(image)), np.float32) / 255
    return _resize(torch.from_numpy(image).permute(2, 0, 1)).permute(1, 2, 0).numpy()


def cosine(a, b):
    a, b = np.asarray(a, np.float64), np.asarray(b, np.float64)
    return (a * b).sum(-1) / np.linalg.norm(a, axis=-1) / np.linalg.norm(b, axis=-1)


def picks(count, window):
    if window == "full" or int(window) >= count:
        return range(count)
    return np.linspace(0, count - 1, int(window)).astype(int)


def exact_rgb(frame):
    """An 8-bit 4:2:0 frame as RGB from 0 to 1, by the formulas of BT.601 and BT.709, without rounding."""
    y, u, v = (
        np.frombuffer(p, np.uint8).reshape(p.height, -1)[:, : p.width].astype(np.float32)
        for p in frame.planes
    )
    full = frame.color_range == 2
    y = y / 255 if full else (y - 16) / 219
    u, v = ((c - 128) / (255 if full else 224) for c in (u, v))
    kr, kb = (0.2126, 0.0722) if frame.colorspace == 1 else (0.299, 0.114)
    # Each colour less the luma, at the chroma's size.
    red, blue = 2 * (1 - kr) * v, 2 * (1 - kb) * u
    green = -(kr * red + kb * blue) / (1 - kr - kb)
    rgb = cv2.resize(cv2.merge([red, green, blue]), None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST)
    rgb += cv2.merge([y, y, y])
    return rgb.clip(0, 1, out=rgb)


def exact_views(path, spans, windows):
    """{(start, window): view}: every frame decoded in full, made RGB, then averaged in floating point."""
    with av.open(str(path)) as container:
        stream = max(container.streams.video, key=lambda s: s.width)
        number = stream.index
        stamps = sorted(packet.pts for packet in container.demux(stream) if packet.size)
        times = [(stamp - stamps[0]) * stream.time_base for stamp in stamps]
        chosen = {}
        for start, end in spans:
            inside = [index for index, time in enumerate(times) if start <= time < end]
            for window in windows:
                chosen[start, window] = {inside[pick] for pick in picks(len(inside), window)}
    sums, views = {}, {}
    with av.open(str(path)) as container:
        for index, frame in enumerate(container.decode(container.streams[number])):
            takers = [key for key, indices in chosen.items() if index in indices]
            rgb = exact_rgb(frame) if takers else None
            for key in takers:
                sums[key] = np.add(sums[key], rgb, out=sums[key]) if key in sums else rgb.copy()
                if index == max(chosen[key]):
                    views[key] = view(sums.pop(key) / len(chosen[key]))
            if len(views) == len(chosen):
                return views
    raise AssertionError(f"{path} ended early")


def paper_views(path, spans, windows):
    """{(start, window): view} by the paper's recipe: OpenCV's frames, their 8-bit mean, then PIL."""
    capture, views = cv2.VideoCapture(str(path)), {}
    rate, frames, position = capture.get(cv2.CAP_PROP_FPS), {}, 0
    for start, end in spans:
        first, stop = (int(np.ceil(time * rate - 1e-6)) for time in (start, end))
        while position < stop and capture.grab():
            if position >= first:
                frames[position] = cv2.cvtColor(capture.retrieve()[1], cv2.COLOR_BGR2RGB)
            position += 1
        frames = {index: frame for index, frame in frames.items() if index >= first}
        clip = list(frames.values())
        for window in windows:
            chosen = picks(len(clip), window)
            total = np.zeros(clip[0].shape, np.float32)
            for pick in chosen:
                cv2.accumulate(clip[pick], total)
            views[start, window] = view(np.rint(total / len(chosen)).astype(np.uint8))
    return views
