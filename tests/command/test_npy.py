""".npy files as NumPy writes them, and damaged ones."""

import io

import numpy as np
import pytest
from samples import negation

from harness import Builder, assert_close, encc, normal, save

TYPES = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "b1"]


def encoded(array, version=(1, 0)):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize(("order", "endian"), [("C", "<"), ("F", "<"), ("C", ">"), ("F", ">")])
def test_every_layout_of_every_type_comes_back(tmp_path, version, order, endian):
    g, flags = Builder(), []
    shapes = [(2, 3, 4), (), (5,), (3, 0)]
    arrays = [np.array(abs(normal(*shape)) * 30 // 7, dtype) for dtype in TYPES for shape in shapes]
    for index, array in enumerate(arrays):
        g.output(g.input(f"x{index}", array.shape, array.dtype), name=f"y{index}")
        stored = np.array(array, array.dtype.newbyteorder(endian), order=order)
        (tmp_path / f"x{index}.npy").write_bytes(encoded(stored, version))
        flags += ["-i", f"x{index}=x{index}.npy"]
    encc("run", save(g), *flags, "-o", ".", cwd=tmp_path)
    assert_close([np.load(tmp_path / f"y{index}.npy") for index in range(len(arrays))], arrays, tolerance=0)


GOOD = encoded(np.zeros(3, np.float32))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "empty"),
        (b"1.0, 2.0, 3.0\n", "numpy.save"),
        (b"PK\3\4" + bytes(40), ".npz"),
        (GOOD[:9], "truncated"),
        (GOOD[:40], "truncated"),
        (GOOD[:-1], "takes 12 bytes, and it has 11"),
        (GOOD[:6] + b"\4" + GOOD[7:], "version 4"),
        (GOOD.replace(b"(3,)", b"(-3)"), "'shape'"),
        (GOOD.replace(b"(3,), }" + b" " * 30, b"(9999999999, 9999999999, 9999999999)}"), "'shape'"),
        (GOOD.replace(b"descr", b"other"), "'descr'"),
        (GOOD.replace(b"False", b"Maybe"), "'fortran_order'"),
        (encoded(np.zeros([1] * 9, np.float32)), "more than 8"),
        (encoded(np.zeros(3, np.complex64)), "'<c8'"),
        (encoded(np.array([None])), "'|O'"),
        (encoded(np.zeros(3, [("a", "f4")])), "records"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_are_explained(tmp_path, content, words):
    (tmp_path / "bad.npy").write_bytes(content)
    message = encc("run", negation(), "-i", "bad.npy", "-o", "out", cwd=tmp_path, status=1).stderr
    assert "'bad.npy'" in message
    assert words in message
