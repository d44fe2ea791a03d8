"""Convolutions make no copy of their input for each tap, however that input is laid out."""

import pytest

from harness import Builder, Call, build, check, normal


@pytest.mark.parametrize("channels", [1, 2])
def test_transposed_spectrogram(channels):
    g = Builder()
    x = g.op("Transpose", g.input("x", ["time", channels, "batch", 30]), perm=[2, 1, 3, 0])
    g.output(g.op("Conv", x, g.weights(4, channels, 11, 9), pads=[5, 4, 5, 4], strides=[2, 1]))
    check(g, {"x": normal(1, channels, 1, 30)}, {"x": normal(23, channels, 3, 30)})
    long = normal(500, channels, 1, 30)
    assert Call(build(g), {"x": long}).workspace_bytes < 8 * long.nbytes
