"""Against OpenNMT-py itself. Opt in by naming a Python that has PyTorch: ENCC_TEST_OPENNMT=path/to/python."""

import os
from pathlib import Path

import numpy as np
import pytest
from converting import assert_matches, converted, libraries

from harness import scratch, tool

PYTHON = os.environ.get("ENCC_TEST_OPENNMT")
NAMES = [f"{c}-{a}-{feed}" for c in ("LSTM", "GRU") for a in ("mlp", "dot", "general") for feed in (0, 1)]

pytestmark = pytest.mark.skipif(not PYTHON, reason="set ENCC_TEST_OPENNMT to a Python that has PyTorch")


@pytest.fixture(scope="module")
def models():
    packages, folder = scratch(), scratch()
    install = [PYTHON, "-m", "pip", "install", "--no-compile", "--target", packages]
    tool(*install, "--no-deps", "OpenNMT-py==1.2.0", "torchtext==0.4.0")
    tool(*install, "configargparse", "pyyaml", "requests", "six", "tqdm")
    tool(PYTHON, Path(__file__).parent / "real_models.py", folder, env=os.environ | {"PYTHONPATH": str(packages)})
    return folder


@pytest.mark.parametrize("name", ["tutorial", *NAMES])
def test_results_match_the_forward_pass(models, name):
    found = assert_matches(*libraries(converted(models / f"{name}.pt")), models / f"{name}.npz")
    print(name, *(f"{output} {error:.1e}" for output, error in found.items()))


def test_the_tutorial_model_has_its_published_size(models):
    encoder, decoder, generator = np.load(models / "tutorial.npz")["parameters"]
    assert (encoder, decoder + generator) == (7_952_384, 4_206_763)
