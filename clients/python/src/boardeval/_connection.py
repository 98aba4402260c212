"""A blocking connection, kept alive."""

import socket
import ssl
from contextlib import suppress

from boardeval._http import Endpoint, Reply

_PIECE_BYTES = 1 << 16


class Connection:
    def __init__(self, endpoint: Endpoint) -> None:
        self._socket = socket.create_connection((endpoint.host, endpoint.port), endpoint.timeout)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        if endpoint.is_secure:
            self._socket = ssl.create_default_context().wrap_socket(self._socket, server_hostname=endpoint.host)

    def close(self) -> None:
        self._socket.close()

    def ask(self, request: bytes) -> Reply:
        """Returns once the reply has its headers."""
        with suppress(ConnectionError):  # a server that refuses a body stops reading it, but has said why
            self._socket.sendall(request)
        reply = Reply()
        while not reply.status:
            self.read_more(reply)
        return reply

    def read_more(self, reply: Reply) -> None:
        reply.feed(self._socket.recv(_PIECE_BYTES))

    def read_rest(self, reply: Reply) -> None:
        while not reply.is_whole:
            self.read_more(reply)
