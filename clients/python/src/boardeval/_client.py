from __future__ import annotations

import os
import time
import weakref
from collections.abc import Generator, Iterable, Mapping
from contextlib import ExitStack, closing
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

from numpy.typing import ArrayLike

from boardeval import _publish
from boardeval._base import BaseClient, Retries, model_path
from boardeval._connection import Connection
from boardeval._errors import Error
from boardeval._fields import Fields, Options, Position, Result, Tensor
from boardeval._http import Endpoint, Reply
from boardeval._messages import Json, read_reply, refusal_of
from boardeval._search import (
    EventReader,
    SearchFields,
    SearchOptions,
    SearchPosition,
    SearchResult,
    body_of_many,
    body_of_one,
    broken_stream,
    search_results,
)

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack


def _close_all(idle: dict[int, list[Connection]]) -> None:
    while idle:
        for connection in idle.popitem()[1]:
            connection.close()


class Client(BaseClient):
    """A blocking client. Threads and forked children may share it, and it can be pickled."""

    def _start_unconnected(self) -> None:
        self._endpoint = Endpoint(self._settings)
        # By process, since a child must not use its parent's sockets. There is no lock, which a
        # fork could copy while it is held: appending to a list and popping from it are atomic.
        self._idle: dict[int, list[Connection]] = {}
        weakref.finalize(self, _close_all, self._idle)

    def evaluate(self, input: Tensor | None = None, **fields: Unpack[Fields]) -> Result:
        """Evaluates one position. The keywords are the fields and options of /evaluate."""
        evaluation = self._evaluation(fields)
        return evaluation.results(self._request("POST", "/evaluate", evaluation.of_one(input)))[0]

    def evaluate_batch(self, positions: Iterable[Position | ArrayLike], **options: Unpack[Options]) -> list[Result]:
        """Evaluates many in one request. Each is a dict of fields, or just its input."""
        evaluation = self._evaluation(options)
        return evaluation.results(self._request("POST", "/evaluate", evaluation.of_many(positions)))

    @overload
    def search(self, *, stream: Literal[False] = False, **fields: Unpack[SearchFields]) -> SearchResult: ...

    @overload
    def search(
        self, *, stream: Literal[True], **fields: Unpack[SearchFields]
    ) -> Generator[SearchResult, None, None]: ...

    def search(
        self, *, stream: bool = False, **fields: Unpack[SearchFields]
    ) -> SearchResult | Generator[SearchResult, None, None]:
        """Searches one position for a move. The keywords are the fields and options of /search.

        With `stream`, it yields the result so far a few times a second, and then the last. Closing the
        generator, as leaving a loop over it does, ends the search.
        """
        body = body_of_one(fields, stream, self._settings.model)
        if stream:
            return self._stream(body)
        return search_results(self._request("POST", "/search", body))[0]

    def search_batch(self, positions: Iterable[SearchPosition], **options: Unpack[SearchOptions]) -> list[SearchResult]:
        """Searches many in one request. Each is a dict of fields."""
        return search_results(self._request("POST", "/search", body_of_many(positions, options, self._settings.model)))

    def health(self) -> Json:
        """The server's report, whatever its `status`."""
        return self._request("GET", "/health")

    def models(self) -> Json:
        """The served `models`, and the files that `failed` to load."""
        return self._request("GET", "/models")

    def describe(self, model: str | None = None) -> Json:
        """A model's shapes, roles and version. With no name, the client's model, or else the only one."""
        if name := model or self._settings.model:
            return self._request("GET", model_path(name))
        return only_model(self.models())

    def reload(self, model: str) -> str:
        """Has the server read the model's files again, and returns the version that then serves."""
        return str(self._request("POST", f"{model_path(model)}/reload")["model_version"])

    def publish(
        self,
        checkpoint: _publish.Checkpoint,
        path: str | os.PathLike[str],
        *,
        manifest: Mapping[str, Any] | None = None,
        example: Any = None,
    ) -> str:
        """Replaces the served file `path` atomically, waits until it serves, and returns its version.

        `checkpoint` is an ONNX file's path, its bytes, an `onnx.ModelProto`, or a PyTorch module. A module
        needs `example`, an input with its batch axis or a tuple of them. A file's manifest comes with it.
        If the server refuses the checkpoint, the earlier files are put back.
        """
        network = _publish.exported(checkpoint, example)
        return _publish.publish(self, network, Path(path), manifest, self._settings.timeout)

    def close(self) -> None:
        """Closes the idle connections. A later call opens a new one."""
        _close_all(self._idle)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _request(self, method: str, path: str, body: bytes | None = None) -> Json:
        request = self._endpoint.request(method, path, body)
        retries = Retries(self._settings)
        while True:
            try:
                reply = self._exchange(request)
            except (OSError, HTTPException) as error:
                time.sleep(retries.after_failure(error))
                continue
            pause = retries.after_reply(path, reply.status, reply.retry_after)
            if pause is None:
                return read_reply(reply.status, reply.take_body())
            time.sleep(pause)

    def _stream(self, body: bytes) -> Generator[SearchResult, None, None]:
        connection, reply = self._open_stream(body)
        events = EventReader()
        with closing(connection):
            while True:
                yield from map(events.result, events.read(reply.take_body()))
                if reply.is_whole:
                    break
                try:
                    connection.read_more(reply)
                except (OSError, HTTPException) as error:
                    raise broken_stream() from error
        events.check_end()

    def _open_stream(self, body: bytes) -> tuple[Connection, Reply]:
        """On a connection of its own, since closing that is how a search is ended."""
        request = self._endpoint.request("POST", "/search", body)
        retries = Retries(self._settings)
        while True:
            try:
                with ExitStack() as cleanup:
                    connection = cleanup.enter_context(closing(Connection(self._endpoint)))
                    reply = connection.ask(request)
                    if reply.status == HTTPStatus.OK:
                        cleanup.pop_all()
                        return connection, reply
                    connection.read_rest(reply)
            except (OSError, HTTPException) as error:
                time.sleep(retries.after_failure(error))
                continue
            pause = retries.after_reply("/search", reply.status, reply.retry_after)
            if pause is None:
                raise refusal_of(reply.status, reply.take_body())
            time.sleep(pause)

    def _exchange(self, request: bytes) -> Reply:
        idle = self._idle.setdefault(os.getpid(), [])
        while True:
            try:
                connection, reused = idle.pop(), True
            except IndexError:
                connection, reused = Connection(self._endpoint), False
            try:
                reply = connection.ask(request)
                connection.read_rest(reply)
            except BaseException as error:
                connection.close()  # after an interrupt too, or the next call would read this one's reply
                if reused and isinstance(error, ConnectionError):
                    continue  # servers close idle connections, which is no failure
                raise
            if reply.leaves_connection_usable:
                idle.append(connection)
            else:
                connection.close()
            return reply


def only_model(listing: Json) -> Json:
    models: list[Json] = listing["models"]
    if len(models) != 1:
        names = ", ".join(model["name"] for model in models) or "none"
        raise Error(f"name a model with `model=`; the server has {names}")
    return models[0]
