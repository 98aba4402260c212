"""Connections for asyncio, kept alive."""

import asyncio
import ssl
from collections.abc import AsyncGenerator

from boardeval._http import Endpoint, Reply

_MAX_CONNECTIONS = 256  # enough to fill batches, and well under the usual limit of 1,024 open files


class AsyncConnection(asyncio.Protocol):
    """It has the methods of `Connection`."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._loop = asyncio.get_running_loop()
        self._received: list[bytes] = []
        self._has_ended = False
        self._waiter: asyncio.Future[None] | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport: asyncio.Transport = transport  # type: ignore[assignment]

    def data_received(self, data: bytes) -> None:
        self._received.append(data)
        self._wake()

    def connection_lost(self, exc: Exception | None) -> None:
        self._has_ended = True
        self._wake()

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    @property
    def is_quiet(self) -> bool:
        return not self._received and not self._has_ended

    def close(self) -> None:
        if not self._has_ended and not self._loop.is_closed():
            self._transport.abort()

    async def ask(self, request: bytes) -> Reply:
        self._transport.write(request)
        reply = Reply()
        while not reply.status:
            await self.read_more(reply)
        return reply

    async def read_more(self, reply: Reply) -> None:
        if self.is_quiet:
            self._waiter = self._loop.create_future()
            timer = self._loop.call_later(self._timeout, self._wake)
            try:
                await self._waiter
            finally:
                timer.cancel()
        if self.is_quiet:
            raise TimeoutError

        data = b"".join(self._received)
        self._received.clear()
        reply.feed(data)

    async def read_rest(self, reply: Reply) -> None:
        while not reply.is_whole:
            await self.read_more(reply)


class Pool:
    """The connections of one client in one event loop."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._tls = ssl.create_default_context() if endpoint.is_secure else None
        self._idle: list[AsyncConnection] = []
        self._is_closed = False
        self.places = asyncio.Semaphore(_MAX_CONNECTIONS)

    async def connect(self) -> AsyncConnection:
        endpoint = self._endpoint
        opening = asyncio.get_running_loop().create_connection(
            lambda: AsyncConnection(endpoint.timeout), endpoint.host, endpoint.port, ssl=self._tls
        )
        try:
            return (await asyncio.wait_for(opening, endpoint.timeout))[1]
        except asyncio.TimeoutError:  # a class of its own before Python 3.11
            raise TimeoutError from None

    def _take_idle(self) -> AsyncConnection | None:
        while self._idle:
            connection = self._idle.pop()
            if connection.is_quiet:
                return connection
            connection.close()
        return None

    async def exchange(self, request: bytes) -> Reply:
        """A whole reply. The caller holds one of `places`."""
        while True:
            reused = self._take_idle()
            connection = reused or await self.connect()
            try:
                reply = await connection.ask(request)
                await connection.read_rest(reply)
            except BaseException as error:
                connection.close()  # after a cancellation too, or the next call would read this one's reply
                if reused and isinstance(error, ConnectionError):
                    continue  # servers close idle connections, which is no failure
                raise
            if reply.leaves_connection_usable and not self._is_closed:
                self._idle.append(connection)
            else:
                connection.close()
            return reply

    async def close(self) -> None:
        """A connection that is in use closes when its call ends."""
        self._is_closed = True
        while self._idle:
            self._idle.pop().close()
        await asyncio.sleep(0)  # sockets close in the loop's next turn


async def pool_lifetime(endpoint: Endpoint) -> AsyncGenerator[Pool, None]:
    """A generator, because a loop closes its generators when it ends, and so the pool."""
    pool = Pool(endpoint)
    try:
        yield pool
    finally:
        await pool.close()
