"""Client for boardeval, an inference server for game-board neural networks.

The adapters in `boardeval.openspiel`, `boardeval.rllib` and `boardeval.mlagents` import their
frameworks, and are not imported here.
"""

from boardeval._async_client import AsyncClient
from boardeval._client import Client
from boardeval._errors import Error, ServerError, TransportError
from boardeval._fields import Position, Result
from boardeval._local_server import LocalServer
from boardeval._search import Candidate, SearchPosition, SearchResult

__version__ = "0.1.0"

__all__ = [
    "AsyncClient",
    "Candidate",
    "Client",
    "Error",
    "LocalServer",
    "Position",
    "Result",
    "SearchPosition",
    "SearchResult",
    "ServerError",
    "TransportError",
]
