import contextlib
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from recorder import build, collector_of, ended_reports, environment, hide, memory_mib, wait_until


class Load:
    """tests/programs/load.c under mip, held before its scenario."""

    def __init__(self, folder, arguments, stages, buffer):
        self.folder, self.last_signal = folder, None
        self.program = subprocess.Popen(
            [build("load.c"), *map(str, arguments)],
            env=environment(folder, stages, buffer=buffer, quiet=1),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self.session = Path(self.program.stdout.readline().strip())
        self.collector = wait_until(lambda: collector_of(self.session))
        self.collector_handle = os.pidfd_open(self.collector)

    def shared_mib(self):
        return (self.session / "recording").stat().st_blocks * 512 / 2**20

    def signal_collector(self, number):
        self.last_signal = number
        signal.pidfd_send_signal(self.collector_handle, number)

    def kill_collector(self):
        self.signal_collector(signal.SIGKILL)
        self.session = hide(self.session)

    def start(self):
        print(file=self.program.stdin, flush=True)

    def wait(self):
        assert self.program.stdout.readline() == "done\n"

    def finish(self):
        """Notes the memory that was used, ends the program, and returns its report."""
        self.start()
        assert self.program.stdout.readline() == "written\n"
        self.memory = {"program": memory_mib(self.program.pid), "collector": memory_mib(self.collector)}
        self.memory["shared"] = self.shared_mib()
        self.program.communicate()
        assert self.program.returncode == 0
        (report,) = ended_reports(self.folder)
        return report

    def run(self):
        self.start()
        self.wait()
        return self.finish()

    def close(self):
        self.program.kill()
        self.program.wait()
        # Only if it is stopped: the signal would cancel the stop that LeakSanitizer waits for at exit.
        with contextlib.suppress(ProcessLookupError):
            if self.last_signal == signal.SIGSTOP:
                self.signal_collector(signal.SIGCONT)
        wait_until(lambda: not collector_of(self.session))
        os.close(self.collector_handle)
        shutil.rmtree(self.session, ignore_errors=True)


@pytest.fixture
def load(tmp_path):
    with contextlib.ExitStack() as started:

        def start(*arguments, stages="", buffer=32):
            return started.enter_context(contextlib.closing(Load(tmp_path, arguments, stages, buffer)))

        yield start
