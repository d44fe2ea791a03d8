"""Running the converter, and comparing what it writes with the results that real_models.py saved."""

import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from harness import ENCC, ROOT, Feed, Library, scratch, tool

DATA = Path(__file__).parent / "data"
TOLERANCE = 1e-4

Run = Callable[[Feed], list[Any]]


def converter(*arguments: object, status: int = 0) -> subprocess.CompletedProcess[str]:
    environment = os.environ | {"PYTHONPATH": str(ROOT / "python"), "ENCC": str(ENCC), "ENCC_VERIFY": "1"}
    return tool(sys.executable, "-m", "encc.opennmt", *arguments, status=status, env=environment)


def converted(checkpoint: Path, *flags: object) -> Path:
    folder = scratch() / "converted model"
    converter(checkpoint, "-o", folder, "--target", "native", *flags)
    return folder


def libraries(folder: Path) -> tuple[Run, Run, int]:
    """The encoder, the decoder step, and the width of its state."""
    decoder = Library(folder / "decoder.so")
    return Library(folder / "encoder.so").run, decoder.run, decoder.inputs[1].shape[2]


def errors(encode: Run, step: Run, width: int, expected: Feed) -> dict[str, float]:
    """Each output's largest error, as a share of its range. The saved tokens take the second place in a beam of 2."""
    memory, keys, lengths = encode({name: expected[name] for name in ("spectrogram", "lengths")})
    assert lengths.tolist() == expected["memory_lengths"].tolist()
    encoded = {"memory": memory, "keys": keys, "memory_lengths": lengths}
    state, steps = np.zeros((len(lengths), 2, width), np.float32), []
    for tokens in expected["tokens"].T:
        scores, state, attention = step({"tokens": np.stack([tokens[::-1], tokens], 1), "state": state, **encoded})
        steps.append((scores[:, 1], attention[:, 1]))
    scores, attention = (np.stack(outputs, 1) for outputs in zip(*steps, strict=True))
    got = {"memory": memory, "log_probabilities": scores, "attention": attention}
    assert all(got[name].shape == expected[name].shape for name in got)
    return {name: float(np.abs(got[name] - expected[name]).max() / np.ptp(expected[name])) for name in got}


def assert_matches(encode: Run, step: Run, width: int, saved: Path) -> dict[str, float]:
    found = errors(encode, step, width, dict(np.load(saved)))
    assert all(error <= TOLERANCE for error in found.values()), found
    return found
