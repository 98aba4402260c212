from __future__ import annotations

import asyncio
import os
from collections.abc import AsyncGenerator, Iterable, Mapping
from contextlib import ExitStack, closing
from dataclasses import asdict
from http import HTTPStatus
from http.client import HTTPException
from typing import TYPE_CHECKING, Any, Literal, overload

from numpy.typing import ArrayLike

from boardeval._async_connection import AsyncConnection, Pool, pool_lifetime
from boardeval._base import BaseClient, Retries, model_path
from boardeval._client import Client, only_model
from boardeval._fields import Fields, Options, Position, Result, Tensor
from boardeval._http import Endpoint, Reply
from boardeval._messages import Json, read_reply, refusal_of
from boardeval._publish import Checkpoint, exported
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

_Owner = tuple[int, asyncio.AbstractEventLoop]  # a process, and one of its loops


class AsyncClient(BaseClient):
    """`Client` for asyncio. Calls in flight together are batched by the server."""

    def _start_unconnected(self) -> None:
        self._endpoint = Endpoint(self._settings)
        self._pools: dict[_Owner, tuple[Pool, AsyncGenerator[Pool, None]]] = {}

    async def evaluate(self, input: Tensor | None = None, **fields: Unpack[Fields]) -> Result:
        evaluation = self._evaluation(fields)
        return evaluation.results(await self._request("POST", "/evaluate", evaluation.of_one(input)))[0]

    async def evaluate_batch(
        self, positions: Iterable[Position | ArrayLike], **options: Unpack[Options]
    ) -> list[Result]:
        evaluation = self._evaluation(options)
        return evaluation.results(await self._request("POST", "/evaluate", evaluation.of_many(positions)))

    @overload
    async def search(self, *, stream: Literal[False] = False, **fields: Unpack[SearchFields]) -> SearchResult: ...

    @overload
    async def search(
        self, *, stream: Literal[True], **fields: Unpack[SearchFields]
    ) -> AsyncGenerator[SearchResult, None]: ...

    async def search(
        self, *, stream: bool = False, **fields: Unpack[SearchFields]
    ) -> SearchResult | AsyncGenerator[SearchResult, None]:
        body = body_of_one(fields, stream, self._settings.model)
        if stream:
            return self._stream(body)
        return search_results(await self._request("POST", "/search", body))[0]

    async def search_batch(
        self, positions: Iterable[SearchPosition], **options: Unpack[SearchOptions]
    ) -> list[SearchResult]:
        body = body_of_many(positions, options, self._settings.model)
        return search_results(await self._request("POST", "/search", body))

    async def health(self) -> Json:
        return await self._request("GET", "/health")

    async def models(self) -> Json:
        return await self._request("GET", "/models")

    async def describe(self, model: str | None = None) -> Json:
        if name := model or self._settings.model:
            return await self._request("GET", model_path(name))
        return only_model(await self.models())

    async def reload(self, model: str) -> str:
        return str((await self._request("POST", f"{model_path(model)}/reload"))["model_version"])

    async def publish(
        self,
        checkpoint: Checkpoint,
        path: str | os.PathLike[str],
        *,
        manifest: Mapping[str, Any] | None = None,
        example: Any = None,
    ) -> str:
        checkpoint = exported(checkpoint, example)  # here, since other tasks may go on to train the module
        with Client(**asdict(self._settings)) as client:
            return await asyncio.to_thread(client.publish, checkpoint, path, manifest=manifest)

    async def close(self) -> None:
        """Closes this loop's connections, as the end of `asyncio.run` also does."""
        if opened := self._pools.pop((os.getpid(), asyncio.get_running_loop()), None):
            await opened[1].aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def _pool(self) -> Pool:
        owner = (os.getpid(), asyncio.get_running_loop())
        if owner not in self._pools:
            for ended in [other for other in list(self._pools) if other[1].is_closed()]:
                self._pools.pop(ended, None)
            lifetime = pool_lifetime(self._endpoint)
            self._pools[owner] = (await anext(lifetime), lifetime)
        return self._pools[owner][0]

    async def _request(self, method: str, path: str, body: bytes | None = None) -> Json:
        pool = await self._pool()
        request = self._endpoint.request(method, path, body)
        retries = Retries(self._settings)
        while True:
            try:
                async with pool.places:
                    reply = await pool.exchange(request)
            except (OSError, HTTPException) as error:
                await asyncio.sleep(retries.after_failure(error))
                continue
            pause = retries.after_reply(path, reply.status, reply.retry_after)
            if pause is None:
                return read_reply(reply.status, reply.take_body())
            await asyncio.sleep(pause)

    async def _stream(self, body: bytes) -> AsyncGenerator[SearchResult, None]:
        pool = await self._pool()
        events = EventReader()
        async with pool.places:
            connection, reply = await self._open_stream(pool, body)
            with closing(connection):
                while True:
                    for data in events.read(reply.take_body()):
                        yield events.result(data)
                    if reply.is_whole:
                        break
                    try:
                        await connection.read_more(reply)
                    except (OSError, HTTPException) as error:
                        raise broken_stream() from error
        events.check_end()

    async def _open_stream(self, pool: Pool, body: bytes) -> tuple[AsyncConnection, Reply]:
        request = self._endpoint.request("POST", "/search", body)
        retries = Retries(self._settings)
        while True:
            try:
                with ExitStack() as cleanup:
                    connection = cleanup.enter_context(closing(await pool.connect()))
                    reply = await connection.ask(request)
                    if reply.status == HTTPStatus.OK:
                        cleanup.pop_all()
                        return connection, reply
                    await connection.read_rest(reply)
            except (OSError, HTTPException) as error:
                await asyncio.sleep(retries.after_failure(error))
                continue
            pause = retries.after_reply("/search", reply.status, reply.retry_after)
            if pause is None:
                raise refusal_of(reply.status, reply.take_body())
            await asyncio.sleep(pause)
