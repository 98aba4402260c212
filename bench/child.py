"""A process that lives through several turns, and is stopped between them so that it cannot spin in another's."""

import contextlib
import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from typing import Self

QUIET_LIBRARIES = {
    "ORT_DISABLE_TELEMETRY": "1",
    "OPENBLAS_NUM_THREADS": "1",  # NumPy's threads would spin beside the runtime's
}


class ChildError(RuntimeError):
    """Its message is what the child wrote to standard error."""


class Child:
    """Signals go to its own process group, and so to its workers too."""

    def __init__(self, *command: object, environment: Mapping[str, str] | None = None, may_pause: bool = True) -> None:
        self.may_pause = may_pause
        self.log = tempfile.TemporaryFile("a+")  # noqa: SIM115 (closed by __exit__)
        self.process = subprocess.Popen(
            list(map(str, command)),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            text=True,
            env={**os.environ, **QUIET_LIBRARIES, **(environment or {})},
            process_group=0,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.signal(signal.SIGKILL)
        self.process.communicate()
        self.log.close()

    def signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    def said(self) -> str:
        self.log.seek(0)
        return self.log.read()

    def failure(self) -> ChildError:
        return ChildError(self.said().strip() or f"{self.process.args!r} stopped without a word")

    def read_line(self) -> str:
        assert self.process.stdout
        line = self.process.stdout.readline()
        if not line:
            self.process.wait()
            raise self.failure()
        return str(line).strip()

    def ask(self, question: object) -> str:
        print(question, file=self.process.stdin, flush=True)
        return self.read_line()

    def pause(self) -> None:
        if self.may_pause:
            self.signal(signal.SIGSTOP)

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        self.signal(signal.SIGCONT)
        try:
            yield
        finally:
            self.pause()
