"""What the blocking and asyncio clients share: their settings, and when to try again."""

import math
import random
import socket
import ssl
import time
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any
from urllib.parse import quote, urlsplit

from boardeval._errors import TransportError
from boardeval._messages import Evaluation, Layout

_FIRST_PAUSE_SECONDS = 0.02
_LONGEST_PAUSE_SECONDS = 2.0
_MAY_PASS = (429, 503)
_jitter = random.SystemRandom()  # forked actors must not retry in step, and a caller's seed stays undisturbed


@dataclass(frozen=True)
class Settings:
    url: str
    model: str | None
    api_key: str | None
    admin_key: str | None
    timeout: float
    retry_seconds: float

    def __post_init__(self) -> None:
        parts = urlsplit(self.url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or parts.query:
            raise ValueError(f"{self.url!r} is no server's URL; expected one like http://localhost:8080")
        if not 0 < self.timeout < math.inf:
            raise ValueError(f"timeout is {self.timeout}; expected a positive number of seconds")
        if not self.retry_seconds >= 0:
            raise ValueError(f"retry_seconds is {self.retry_seconds}; expected 0 or more")
        for key in (self.api_key, self.admin_key):
            if key and not (key.isascii() and key.strip().isprintable()):
                raise ValueError("a key must be one line of ASCII")

    def headers(self, path: str) -> dict[str, str]:
        key = (self.admin_key if path.endswith("/reload") else None) or self.api_key or self.admin_key
        return {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {key.strip()}"} if key else {})


class Retries:
    """The pauses between the tries of one request. They double, until `retry_seconds` are spent."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._give_up: float | None = None
        self._pause = _FIRST_PAUSE_SECONDS

    def _next_pause(self, at_least: float) -> float | None:
        now = time.monotonic()
        if self._give_up is None:
            self._give_up = now + self._settings.retry_seconds
        if now + at_least >= self._give_up:
            return None
        pause = at_least + self._pause * _jitter.uniform(0.5, 1)
        self._pause = min(2 * self._pause, _LONGEST_PAUSE_SECONDS)
        return min(pause, self._give_up - now)

    def after_reply(self, path: str, status: int, retry_after: str | None) -> float | None:
        """How long to pause, or None if this reply is final."""
        if status not in _MAY_PASS or path == "/health":
            return None
        return self._next_pause(int(retry_after) if retry_after and retry_after.isdecimal() else 0)

    def after_failure(self, error: BaseException) -> float:
        """How long to pause. Raises where another try would not help."""
        url = self._settings.url
        if isinstance(error, TimeoutError):
            raise TransportError(f"{url} did not answer in {self._settings.timeout:g} s; raise `timeout`") from error
        lasting = (isinstance(error, ssl.SSLError) and not isinstance(error, ssl.SSLEOFError)) or (
            isinstance(error, socket.gaierror) and error.errno != socket.EAI_AGAIN
        )
        pause = None if lasting else self._next_pause(0)
        if pause is None:
            raise TransportError(f"no answer from {url}: {error}. Is `boardeval serve` running there?") from error
        return pause


class BaseClient:
    def __init__(
        self,
        url: str = "http://localhost:8080",
        *,
        model: str | None = None,
        api_key: str | None = None,
        admin_key: str | None = None,
        timeout: float = 60,
        retry_seconds: float = 10,
    ) -> None:
        """Connects on first use.

        `model` is for calls that name none. `admin_key` is for reloads. `timeout` is the seconds to
        wait for one reply, and `retry_seconds` how long to go on after a 429, a 503 or a lost connection.
        """
        self._settings = Settings(url.rstrip("/"), model, api_key, admin_key, timeout, retry_seconds)
        self._accepted_layouts: set[Layout] = set()
        self._start_unconnected()

    def _start_unconnected(self) -> None:
        raise NotImplementedError

    @property
    def url(self) -> str:
        return self._settings.url

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.url!r}, model={self._settings.model!r})"

    def __getstate__(self) -> dict[str, Any]:
        return asdict(self._settings)

    def __setstate__(self, settings: dict[str, Any]) -> None:
        BaseClient.__init__(self, **settings)

    def _evaluation(self, fields: Mapping[str, Any]) -> Evaluation:
        return Evaluation(fields, self._settings.model, self._accepted_layouts)


def model_path(name: str) -> str:
    return f"/models/{quote(name, safe='')}"
