"""Which folder may include which."""

import re

import pytest

from harness import ROOT

MAY_INCLUDE = {
    "support": set(),
    "runtime": set(),
    "ir": {"support"},
    "frontend": {"support", "ir", "onnx"},
    "passes": {"support", "ir"},
    "backend": {"support", "ir", "runtime", "llvm"},
    "driver": {"support", "ir", "frontend", "passes", "backend", "runtime"},
}


def owner(header):
    """A folder of the project, a library that only one folder may know, or None for the system's headers."""
    first = header.split("/")[0]
    if re.match("llvm|lld", first):
        return "llvm"
    if re.match("onnx|protobuf", first):
        return "onnx"
    return first if first in {*MAY_INCLUDE, "tests", "examples", ".."} else None


@pytest.mark.parametrize("folder", MAY_INCLUDE)
def test_includes(folder):
    sources = [path for path in (ROOT / folder).rglob("*") if path.suffix in {".c", ".h", ".cpp", ".def"}]
    assert sources
    forbidden = [
        f"{source.relative_to(ROOT)} includes {header}"
        for source in sources
        for header in re.findall(r'^\s*#\s*include\s*["<](.*?)[">]', source.read_text(), re.MULTILINE)
        if owner(header) not in {None, folder, *MAY_INCLUDE[folder]}
    ]
    assert forbidden == []
