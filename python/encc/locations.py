"""Where the compiled parts are: inside the package once it is installed, and under build/ in a checkout."""

import os
import shutil
from pathlib import Path

from encc.errors import CompileError

PACKAGE = Path(__file__).resolve().parent
CHECKOUT_BUILD = PACKAGE.parents[1] / "build" if (PACKAGE.parent / "native.c").exists() else None


def find_compiler() -> Path:
    """The program that ENCC names, or else the package's own."""
    wanted = os.environ.get("ENCC") or str((CHECKOUT_BUILD or PACKAGE / "bin") / "encc")
    found = shutil.which(wanted)
    if not found:
        raise CompileError(f"the compiler '{wanted}' is missing or not executable. Set ENCC to its path")
    return Path(found).resolve()
