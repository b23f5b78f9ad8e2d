import contextlib
import subprocess
import sys
import threading
from pathlib import Path

import psutil
from support import assets


class Peak(threading.Thread):
    """The most memory that a process and its descendants held at once."""

    def __init__(self, process):
        super().__init__(daemon=True)
        self.process, self.bytes, self.over = process, 0, threading.Event()

    def run(self):
        while not self.over.wait(0.05):
            with contextlib.suppress(psutil.Error):
                self.bytes = max(
                    self.bytes, sum(p.memory_info().rss for p in [self.process, *self.process.children(recursive=True)])
                )

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.over.set()


def in_a_new_process(program, *arguments):
    """Its printed figure, and its peak memory."""
    command = [sys.executable, "-c", f"import support, sys, time\n{program}", *map(str, arguments)]
    with (
        psutil.Popen(command, cwd=Path(assets.__file__).parents[1], stdout=subprocess.PIPE) as process,
        Peak(process) as peak,
    ):
        output = process.communicate()[0]
    assert process.returncode == 0
    return [float(word) for word in output.split()], peak.bytes
