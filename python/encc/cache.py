"""Compiled libraries, each named by a hash of the model, its external weights, the flags and the compiler.

An entry appears by a rename, so readers need no lock. Writers take one for the entry, so that processes which start
together compile once.
"""

import contextlib
import fcntl
import functools
import hashlib
import mmap
import os
import platform
import re
import subprocess
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

from encc.compiler import run_compiler
from encc.errors import CompileError, CompileWarning, LoadError
from encc.locations import find_compiler
from encc.model import Model, load

# How protobuf writes a tensor's external_data entry "location", up to the varint that is the value's length.
LOCATION = re.compile(rb"\x0a\x08location\x12([\x80-\xff]?[\x00-\x7f])")


def cache_folder() -> Path:
    if chosen := os.environ.get("ENCC_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "encc")


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def external_files(model: Path) -> list[Path]:
    """Searching for the entries spares parsing the model. A match by chance can only add a file to the key."""
    names = set()
    with model.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as content:
        for match in LOCATION.finditer(content):
            length = sum((byte & 0x7F) << 7 * place for place, byte in enumerate(match[1]))
            names.add(os.fsdecode(content[match.end() : match.end() + length]))
    inside = sorted(name for name in names if not os.path.normpath(name).startswith(("/", "../")))
    folders = dict.fromkeys([model.parent.resolve(), model.resolve().parent])
    return [folder / name for name in inside for folder in folders if os.path.isfile(folder / name)]


@functools.cache
def compiler_identity(path: Path, size: int, modified: int) -> tuple[bytes, int, int]:
    """Two builds may bear one version, so the file's size and time count too."""
    return subprocess.run([path, "--version"], capture_output=True, check=False).stdout, size, modified


def processor_features() -> list[str]:
    return re.findall(r"^(?:flags|Features)\s*:.*", Path("/proc/cpuinfo").read_text(), re.MULTILINE)[:1]


def cache_key(model: Path, flags: list[str]) -> str:
    compiler = find_compiler()
    status = compiler.stat()
    parts = (
        [file_digest(path) for path in [model, *external_files(model)]],
        flags,
        compiler_identity(compiler, status.st_size, status.st_mtime_ns),
        # Machines may share a home folder.
        platform.machine(),
        processor_features() if "--target=native" in flags else None,
    )
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(file, fcntl.LOCK_UN)  # closing is not enough if another thread has forked meanwhile


def load_entry(entry: Path, threads: int) -> Model | None:
    try:
        return load(entry, threads=threads)
    except (OSError, LoadError):
        return None


def load_uncached(model: Path, flags: list[str], threads: int) -> Model:
    with tempfile.TemporaryDirectory(prefix="encc-") as folder:
        library = Path(folder, "model.so")
        run_compiler(model, library, flags)
        return load(library, threads=threads)


def load_cached(model: Path, flags: list[str], threads: int) -> Model:
    """The compiled model: from the cache, or else compiled into it. A damaged entry is replaced."""
    if not (model.is_file() and os.access(model, os.R_OK) and model.stat().st_size):
        return load_uncached(model, flags, threads)  # the compiler says what is wrong
    key = cache_key(model, flags)
    entry = cache_folder() / f"{key}.so"
    if found := load_entry(entry, threads):
        return found
    with contextlib.ExitStack() as stack:
        try:
            entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            stack.enter_context(locked(entry.with_suffix(".lock")))
        except OSError as error:
            advice = "Set ENCC_CACHE_DIR to a folder that can be written"
            warnings.warn(f"cannot cache the compiled model: {error}. {advice}", CompileWarning, stacklevel=3)
            return load_uncached(model, flags, threads)
        if found := load_entry(entry, threads):
            return found
        pending = entry.with_suffix(".pending.so")
        run_compiler(model, pending, flags)
        if cache_key(model, flags) != key:
            pending.unlink()
            raise CompileError(f"{model}: the model or the compiler changed during the compilation. Try again")
        return load(pending.replace(entry), threads=threads)
