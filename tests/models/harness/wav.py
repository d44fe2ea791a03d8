"""Recordings for the examples that read WAV files."""

import io
import struct

import numpy as np

from harness.builder import Array


def wav_file(samples: Array, rate: int, kind: str = "f4", extensible: bool = False) -> bytes:
    """`samples` has a column for each channel, if there are several. Other chunks surround the format and the data."""
    width, channels = int(kind[1]), samples.shape[1] if samples.ndim == 2 else 1
    if kind[0] == "f":
        code, data = 3, samples.astype(kind).tobytes()
    else:
        whole = np.ascontiguousarray(np.round(samples * 2 ** (8 * width - 1)) + (128 if width == 1 else 0), "<i4")
        code, data = 1, whole.view(np.uint8).reshape(-1, 4)[:, :width].tobytes()
    frame = channels * width
    layout = struct.pack("<HHIIHH", 0xFFFE if extensible else code, channels, rate, rate * frame, frame, 8 * width)
    layout += struct.pack("<HHIH14x", 22, 8 * width, 0, code) if extensible else b""
    body = io.BytesIO()
    for name, content in ((b"fmt ", layout), (b"LIST", b"odd"), (b"data", data), (b"junk", b"\x7f" * 99999)):
        body.write(name + struct.pack("<I", len(content)) + content + bytes(len(content) % 2))
    return b"RIFF" + struct.pack("<I", 4 + body.tell()) + b"WAVE" + body.getvalue()
