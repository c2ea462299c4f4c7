"""The `mip` command of a pip installation. `python -m libmip --library` prints what to put in LD_PRELOAD."""

import os
import signal
import sys
from pathlib import Path

PREFIX = Path(__file__).resolve().parent


def main() -> None:
    if sys.argv[1:] == ["--library"]:
        print(PREFIX / "lib/libmip.so")
        return
    # `mip run` passes these on to the user's program, so undo what Python did to them as it started.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    entries = (entry.partition(b"=") for entry in Path("/proc/self/environ").read_bytes().split(b"\0"))
    environment = {name: value for name, _, value in entries if name}
    os.execve(PREFIX / "bin/mip", ["mip", *sys.argv[1:]], environment)


if __name__ == "__main__":
    main()
