"""Reads a file of torch.save, in its zip or its older format, without PyTorch.

A pickle names classes and functions, and asks for them to be called. Nothing that it names is imported here: tensors
and ordered dictionaries are rebuilt by this module, and every other name stands for a class that only keeps what it
is given. A tensor's bytes are read when they are asked for, so an optimiser's state costs nothing.
"""

import collections
import math
import pickle
import zipfile
from collections.abc import Callable
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]

_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_ELEMENTS = {
    "FloatStorage": "f4", "DoubleStorage": "f8", "HalfStorage": "f2", "BFloat16Storage": "u2", "LongStorage": "i8",
    "IntStorage": "i4", "ShortStorage": "i2", "CharStorage": "i1", "ByteStorage": "u1", "BoolStorage": "u1",
}  # fmt: skip


class CheckpointError(ValueError):
    """A file that cannot be converted. The message says why."""


class Inert:
    """Stands for an object of a class that the file names. `attributes` is its state, if that is a dictionary."""

    attributes: dict[str, Any]

    def __new__(cls, *arguments: object, **keywords: object) -> "Inert":
        self = super().__new__(cls)
        self.attributes = {}
        return self

    def __setstate__(self, state: object) -> None:
        if isinstance(state, dict):
            self.attributes = state

    def __call__(self, *arguments: object) -> "Inert":
        return Inert()

    def __setitem__(self, key: object, value: object) -> None:
        """No subclass of dict holds anything that a conversion needs."""

    def extend(self, items: object) -> None:
        """Nor does any subclass of list."""


class _Storage(NamedTuple):
    kind: str
    key: str
    start: int
    read: Callable[[str], NDArray[Any]]


class Tensor(NamedTuple):
    storage: _Storage
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def floats(self) -> Floats:
        try:
            elements = self.storage.read(self.storage.key)[self.storage.start + self.offset :]
            last = sum((size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True))
            if min(self.offset, self.storage.start, *self.shape, *self.strides) < 0:
                raise ValueError("a tensor has a negative size or position")
            if max(last + 1, math.prod(self.shape)) > len(elements):
                raise ValueError("a tensor is larger than its storage")
            strides = [stride * elements.itemsize for stride in self.strides]
            array = np.lib.stride_tricks.as_strided(elements, self.shape, strides)
        except Exception as error:
            raise _damaged(error) from error
        if self.storage.kind == "BFloat16Storage":
            return (array.astype(np.uint32) << 16).view(np.float32)
        return array.astype(np.float32)


def _damaged(error: Exception) -> CheckpointError:
    return CheckpointError(f"the checkpoint is truncated or damaged ({error or type(error).__name__})")


class _Unpickler(pickle.Unpickler):
    """Also remembers each storage's element type and length, in `storages`."""

    def __init__(self, file: Any, read: Callable[[str], NDArray[Any]]) -> None:
        super().__init__(file, encoding="utf-8")
        self.read_storage = read
        self.storages: dict[str, tuple[str, int]] = {}

    def find_class(self, module: str, name: str) -> Any:
        # Functions and classes are made anew, since a pickle can also assign to their attributes.
        if (module, name) == ("collections", "OrderedDict"):
            return collections.OrderedDict
        if module == "torch._utils" and name in ("_rebuild_tensor", "_rebuild_tensor_v2"):
            return lambda storage, offset, shape, strides, *_: Tensor(storage, offset, tuple(shape), tuple(strides))
        if (module, name) == ("torch._utils", "_rebuild_parameter"):
            return lambda tensor, *_: tensor
        return type(name, (Inert,), {})

    def persistent_load(self, identity: Any) -> _Storage:
        _, storage_class, key, _, length, *view = identity
        kind = storage_class.__name__
        if kind not in _ELEMENTS:
            raise CheckpointError(f"it holds a {kind!r}; expected tensors of real numbers")
        self.storages[key] = _ELEMENTS[kind], length
        return _Storage(kind, key, view[0][1] if view and view[0] else 0, self.read_storage)


def _read_zip(file: BinaryIO) -> Any:
    archive = zipfile.ZipFile(file)
    names = archive.namelist()
    folders = [name.removesuffix("data.pkl") for name in names if name.endswith("/data.pkl")]
    if not folders:
        raise CheckpointError("it is a zip archive, but not a PyTorch checkpoint")
    folder = min(folders, key=len)
    order = ">" if f"{folder}byteorder" in names and archive.read(f"{folder}byteorder") == b"big" else "<"

    def read(key: str) -> NDArray[Any]:
        return np.frombuffer(archive.read(f"{folder}data/{key}"), order + unpickler.storages[key][0])

    unpickler = _Unpickler(archive.open(f"{folder}data.pkl"), read)
    return unpickler.load()


def _read_legacy(file: BinaryIO) -> Any:
    """Five pickles: a magic number, a version, the system, the object and its storages' keys. Then the storages."""
    positions: dict[str, int] = {}

    def read(key: str) -> NDArray[Any]:
        element, length = unpickler.storages[key]
        file.seek(positions[key])
        return np.frombuffer(file.read(length * np.dtype(element).itemsize), "<" + element)

    magic, _, _ = (_Unpickler(file, read).load() for _ in range(3))
    if magic != _LEGACY_MAGIC:
        raise ValueError("its magic number is wrong")
    unpickler = _Unpickler(file, read)
    content = unpickler.load()
    keys = _Unpickler(file, read).load()
    position = file.tell()
    for key in keys:
        element, length = unpickler.storages[key]
        positions[key] = position + 8
        position += 8 + length * np.dtype(element).itemsize
    if position > file.seek(0, 2):
        raise ValueError(f"expected {position} bytes, got {file.tell()}")
    return content


def read_checkpoint(file: BinaryIO) -> Any:
    """What was saved, with a Tensor for each tensor and an Inert for each object. Tensors need the file open."""
    start = file.read(64)
    file.seek(0)
    if not start:
        raise CheckpointError("the file is empty")
    if start.startswith(b"version https://git-lfs"):
        raise CheckpointError("it is a Git LFS pointer; fetch the checkpoint with `git lfs pull`")
    is_zip = start.startswith(b"PK")
    if not is_zip and _LEGACY_MAGIC.to_bytes(10, "little") not in start:
        raise CheckpointError("it is not a PyTorch checkpoint; expected a .pt file that OpenNMT-py's training saved")
    try:
        return _read_zip(file) if is_zip else _read_legacy(file)
    except CheckpointError:
        raise
    except Exception as error:  # pickle and zipfile promise no particular kind for bad input
        raise _damaged(error) from error
