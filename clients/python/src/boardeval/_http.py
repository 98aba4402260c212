"""HTTP/1.1 as bytes, for both clients' connections. http.client and aiohttp each take longer over a message
than a small network takes over a position."""

from collections.abc import Generator
from http import HTTPStatus
from http.client import HTTPException, RemoteDisconnected
from urllib.parse import quote, urlsplit

from boardeval._base import Settings

_MAX_HEAD_BYTES = 1 << 18
_NO_BODY = (HTTPStatus.NO_CONTENT, HTTPStatus.NOT_MODIFIED)
_FIRST_FINAL_STATUS = 200


class Endpoint:
    """Where a client's requests go, and how they are written."""

    def __init__(self, settings: Settings) -> None:
        address = urlsplit(settings.url)
        self.timeout = settings.timeout
        self.is_secure = address.scheme == "https"
        self.host = (address.hostname or "").encode("idna").decode()
        self.port = address.port or (443 if self.is_secure else 80)

        host = f"[{self.host}]" if ":" in self.host else self.host
        self._host_header = f"{host}:{self.port}" if address.port else host
        self._prefix = quote(address.path, safe="/%:@!$&'()*+,;=")
        self._settings = settings

    def request(self, method: str, path: str, body: bytes | None) -> bytes:
        head = f"{method} {self._prefix}{path} HTTP/1.1\r\nHost: {self._host_header}\r\nAccept-Encoding: identity\r\n"
        for name, value in self._settings.headers(path).items():
            head += f"{name}: {value}\r\n"
        if method == "POST":
            head += f"Content-Length: {len(body or b'')}\r\n"
        return f"{head}\r\n".encode() + (body or b"")


def _number(text: bytes, base: int) -> int:
    try:
        number = int(text, base)
    except ValueError:
        number = -1
    if number < 0:
        raise HTTPException(f"the reply has {text[:40]!r} in place of a number")
    return number


class Reply:
    """Reads one reply from the bytes that it is fed. `status` is 0 until the headers are whole."""

    def __init__(self) -> None:
        self.status = 0
        self.is_whole = False
        self.leaves_connection_usable = False
        self._headers: dict[bytes, bytes] = {}
        self._unread = b""
        self._pieces: list[bytes] = []
        self._lasts_until_close = False
        self._steps = self._read()  # it yields whenever it needs more bytes

    def feed(self, data: bytes) -> None:
        """No bytes mean that the connection has ended."""
        if data:
            self._unread += data
            next(self._steps, None)
        elif self._lasts_until_close:
            self.is_whole = True
        elif not self.status and not self._unread:
            raise RemoteDisconnected("the connection was closed with no reply")
        elif not self.is_whole:
            raise HTTPException("the reply broke off")

    def take_body(self) -> bytes:
        """What has come of it since the last call."""
        body = b"".join(self._pieces)
        self._pieces.clear()
        return body

    @property
    def retry_after(self) -> str | None:
        value = self._headers.get(b"retry-after")
        return None if value is None else value.decode("latin-1")

    def _read(self) -> Generator[None, None, None]:
        version = yield from self._read_head()
        yield from self._read_body()
        self.is_whole = True
        says_close = b"close" in self._headers.get(b"connection", b"")
        self.leaves_connection_usable = version == b"http/1.1" and not says_close and not self._unread

    def _read_head(self) -> Generator[None, None, bytes]:
        status = 0
        while status < _FIRST_FINAL_STATUS:
            if not b"HTTP/1.".startswith(self._unread[: len(b"HTTP/1.")]):
                raise HTTPException(f"the reply is not HTTP; it begins {self._unread[:40]!r}")
            head = yield from self._read_until(b"\r\n\r\n")
            status_line, *lines = head.lower().split(b"\r\n")
            version, _, rest = status_line.partition(b" ")
            status = _number(rest[:3], 10)

        for line in lines:
            name, _, value = line.partition(b":")
            self._headers[name] = value.strip()
        self.status = status
        return version

    def _read_body(self) -> Generator[None, None, None]:
        if self.status in _NO_BODY:
            return
        if b"chunked" in self._headers.get(b"transfer-encoding", b""):
            yield from self._read_chunks()
        elif b"content-length" in self._headers:
            yield from self._read_bytes(_number(self._headers[b"content-length"], 10))
        else:
            self._lasts_until_close = True
            while True:
                self._keep(len(self._unread))
                yield

    def _read_chunks(self) -> Generator[None, None, None]:
        while True:
            line = yield from self._read_until(b"\r\n")
            size = _number(line.partition(b";")[0], 16)
            if size == 0:
                break
            yield from self._read_bytes(size)
            yield from self._read_until(b"\r\n")

        while line:  # trailers, up to an empty line
            line = yield from self._read_until(b"\r\n")

    def _read_bytes(self, count: int) -> Generator[None, None, None]:
        count -= self._keep(count)
        while count > 0:
            yield
            count -= self._keep(count)

    def _read_until(self, end: bytes) -> Generator[None, None, bytes]:
        while end not in self._unread:
            if len(self._unread) > _MAX_HEAD_BYTES:
                raise HTTPException(f"the reply has headers of over {_MAX_HEAD_BYTES} bytes")
            yield
        text, _, self._unread = self._unread.partition(end)
        return text

    def _keep(self, most: int) -> int:
        """Moves bytes to the body, and returns how many."""
        piece, self._unread = self._unread[:most], self._unread[most:]
        self._pieces.append(piece)
        return len(piece)
