"""The command line in a process of its own."""

import os
import subprocess
import sys

from . import ROOT


def cli(*words, status=0, **environment):
    done = subprocess.run(
        [sys.executable, ROOT, *map(str, words)],
        capture_output=True,
        stdin=subprocess.DEVNULL,
        encoding="utf-8",
        env={**os.environ, **environment},
    )
    assert done.returncode == status and "Traceback" not in done.stderr, done.stderr
    return done.stdout if status == 0 else done.stdout + done.stderr
