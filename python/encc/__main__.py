"""`python -m encc` and the `encc` command, which become the compiler."""

import os
import signal
import sys

from encc.errors import Error
from encc.locations import find_compiler


def main() -> None:
    # Python ignores these, and the compiler would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        compiler = find_compiler()
        os.environ.pop("ENCC", None)  # it may name this very command
        os.execv(compiler, ["encc", *sys.argv[1:]])
    except (Error, OSError) as error:
        sys.exit(f"encc: error: {error}")


if __name__ == "__main__":
    main()
