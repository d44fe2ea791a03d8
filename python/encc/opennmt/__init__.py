"""Converts the audio models of OpenNMT-py, up to its release 1.2.0: `python -m encc.opennmt model.pt -o DIR`."""

import os
import tempfile
from pathlib import Path
from typing import Any

import encc
from encc.opennmt.checkpoint import CheckpointError, read_checkpoint
from encc.opennmt.model import read_model

__all__ = ["CheckpointError", "convert"]


def _files(checkpoint: Path, window_stride: float) -> dict[str, bytes]:
    # These need onnx, which the rest of the package does without.
    from encc.opennmt.decoder import build_decoder
    from encc.opennmt.encoder import build_encoder

    with checkpoint.open("rb") as file:
        model, vocabulary, weights = read_model(read_checkpoint(file))
        encoder, decoder = build_encoder(model, weights), build_decoder(model, weights, len(vocabulary))
    weights.require_all_taken()
    if not 1 <= model.sample_rate * window_stride <= model.sample_rate:
        raise CheckpointError(f"expected a window stride from one sample to one second, got {window_stride} s")
    hop = int(model.sample_rate * window_stride)
    return {
        "encoder.onnx": encoder.SerializeToString(),
        "decoder.onnx": decoder.SerializeToString(),
        "vocabulary.txt": "".join(f"{symbol}\n" for symbol in vocabulary).encode(errors="replace"),
        "spectrogram.txt": f"sample_rate {model.sample_rate}\nwindow {model.window}\nhop {hop}\n".encode(),
    }


def convert(
    checkpoint: str | os.PathLike[str], folder: str | os.PathLike[str], window_stride: float = 0.01, **options: Any
) -> list[Path]:
    """Writes the encoder and a decoder step, as ONNX and as libraries, with the vocabulary. Returns the paths.

    `window_stride` is what OpenNMT's preprocessing was given, which a checkpoint does not record. The options go to
    `encc.compile`. Nothing in the folder is replaced until all files are ready.
    """
    try:
        files = _files(Path(checkpoint), window_stride)
    except CheckpointError as error:
        raise CheckpointError(f"{os.fspath(checkpoint)}: {error}") from None
    Path(folder).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".converting-", dir=folder) as staging:
        for name, content in files.items():
            Path(staging, name).write_bytes(content)
        for name in ("encoder", "decoder"):
            encc.compile(Path(staging, f"{name}.onnx"), Path(staging, f"{name}.so"), **options)
        return [path.replace(Path(folder, path.name)) for path in sorted(Path(staging).iterdir())]
