from __future__ import annotations

import importlib.util
import os
import shutil
import subprocess
import tempfile
from typing import IO, TYPE_CHECKING

from boardeval._client import Client
from boardeval._errors import Error

if TYPE_CHECKING:
    from typing_extensions import Self

_READY = "Serving on "
_DRAIN_SECONDS = 30
_Path = str | os.PathLike[str]


def _find_binary(given: _Path | None) -> tuple[str, dict[str, str] | None]:
    """The program, and its environment if that is not ours."""
    chosen = given or os.environ.get("BOARDEVAL_BINARY")
    if not chosen and importlib.util.find_spec("boardeval_server"):
        import boardeval_server

        return boardeval_server.BINARY, boardeval_server.environment()

    name = os.fspath(chosen or "boardeval")
    if found := shutil.which(name):
        return found, None
    raise Error(
        f"there is no program {name}; install the wheel that has the server, or build the server, "
        "and put it on the PATH or in BOARDEVAL_BINARY"
    )


def _arguments(flags: dict[str, object]) -> list[str]:
    arguments = []
    for name, value in flags.items():
        for each in value if isinstance(value, list | tuple) else [value]:
            if each is not None and each is not False:
                arguments += ["--" + name.replace("_", "-")] + ([] if each is True else [str(each)])
    return arguments


class LocalServer:
    """Runs `boardeval serve PATHS` for the length of a `with` block, on a free port.

    Keywords become flags: `max_batch=32, watch=True` is `--max-batch 32 --watch`, and a list repeats
    its flag. The program is `binary`, or else $BOARDEVAL_BINARY, or else the one that came in the wheel,
    or else `boardeval` on the PATH.
    """

    url: str
    pid: int
    client: Client

    def __init__(self, *paths: _Path, binary: _Path | None = None, **flags: object) -> None:
        program, self._environment = _find_binary(binary)
        self._command = [program, "serve", *_arguments({"port": 0} | flags), *map(os.path.abspath, paths)]
        self._log_file: IO[bytes] | None = None
        self._last_log = ""

    def __enter__(self) -> Self:
        self._owner = os.getpid()
        self._log_file = tempfile.TemporaryFile()
        self._process = subprocess.Popen(
            self._command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=self._log_file,
            text=True,
            env=self._environment,
        )
        try:
            ready = next((line for line in self._process.stdout or () if line.startswith(_READY)), None)
            if ready is None:
                self._process.wait()
                raise Error(f"the server did not start: {self.log().strip()}")
        except BaseException:
            self._stop()
            raise
        self.url = ready.removeprefix(_READY).split()[0]
        self.pid = self._process.pid
        self.client = Client(self.url)
        return self

    def __exit__(self, *exception: object) -> None:
        self.client.close()
        if os.getpid() == self._owner:  # a forked child that leaves the block must not stop it
            self._stop()

    def log(self) -> str:
        """What the server has written to standard error."""
        if self._log_file:
            # The server writes at this file's offset, so a seek would make it overwrite its own lines.
            file = self._log_file.fileno()
            self._last_log = os.pread(file, os.fstat(file).st_size, 0).decode(errors="replace")
        return self._last_log

    def _stop(self) -> None:
        self._process.terminate()
        try:
            self._process.communicate(timeout=_DRAIN_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.communicate()
        self.log()
        if self._log_file:
            self._log_file.close()
            self._log_file = None
