"""The bodies of requests and replies."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from boardeval._errors import Error, ServerError
from boardeval._fields import Result
from boardeval._tensors import as_array, pack, unpack

Json = dict[str, Any]
Layout = tuple[str | None, str, tuple[int, ...]]  # a model, one of its inputs, and an array's shape


def _as_json(value: object) -> object:
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Iterable) and not isinstance(value, bytes):
        return list(value)
    raise TypeError(f"a {type(value).__name__} cannot be sent; expected numbers, strings, lists or arrays")


_encoder = json.JSONEncoder(default=_as_json, separators=(",", ":"), allow_nan=False)


def encode(body: Json) -> bytes:
    return _encoder.encode(body).encode()


class Evaluation:
    """One /evaluate request.

    A packed tensor has no shape, and bits are padded, so the server could not tell that its axes are
    swapped or that it is one short. An array therefore goes as lists, which the server checks, until
    its layout has been accepted once.
    """

    def __init__(self, options: Mapping[str, Any], default_model: str | None, accepted: set[Layout]) -> None:
        self._model = options.get("model") or default_model
        self._accepted = accepted
        self._proposed: set[Layout] = set()
        self._body = {"packed": True, **self._position(options), "model": self._model}

    def _tensor(self, tensor: Any, field: str) -> Any:
        if tensor is None or isinstance(tensor, Mapping):
            return tensor
        array = as_array(tensor, field).ravel() if field == "mask" else as_array(tensor, field)
        layout = (self._model, field, array.shape)
        if layout in self._accepted or layout in self._proposed or not np.isfinite(array).all():
            return pack(array)
        self._proposed.add(layout)
        return array.tolist()

    def _position(self, fields: Mapping[str, Any]) -> Json:
        position = {name: value for name, value in fields.items() if value is not None}
        position |= {name: self._tensor(position[name], name) for name in ("input", "mask") if name in position}
        if isinstance(named := position.get("inputs"), Mapping):
            position["inputs"] = {name: self._tensor(tensor, f"inputs.{name}") for name, tensor in named.items()}
        return position

    def of_one(self, tensor: Any) -> bytes:
        if "positions" in self._body:
            raise TypeError("evaluate() takes one position; pass several to evaluate_batch()")
        return self._encode(self._position({"input": tensor}))

    def of_many(self, positions: Iterable[Any]) -> bytes:
        if isinstance(positions, Mapping):
            raise TypeError("evaluate_batch() takes a list of positions; pass a single one to evaluate()")
        listed = [self._position(each if isinstance(each, Mapping) else {"input": each}) for each in positions]
        return self._encode({"positions": listed})

    def _encode(self, positions: Json) -> bytes:
        return encode(self._body | positions)

    def results(self, reply: Json) -> list[Result]:
        if "model_version" not in reply:
            raise Error(f"the reply is not boardeval's; check the URL. It begins {str(reply)[:100]}")
        self._accepted |= self._proposed
        return [_result(fields, reply) for fields in reply.get("results", [reply])]


def _result(fields: Json, reply: Json) -> Result:
    def array(name: str, dtype: type = np.float32) -> Any:
        return None if fields.get(name) is None else unpack(fields[name], dtype)

    outputs, planes, value = fields.get("outputs"), fields.get("planes"), fields.get("value")
    return Result(
        model=reply["model"],
        model_version=reply["model_version"],
        backend=reply["backend"],
        policy=array("policy"),
        actions=array("actions", np.int64),
        priors=array("priors"),
        action_names=fields.get("action_names"),
        value=None if value is None else float(value),
        wdl=array("wdl"),
        values=array("values"),
        score=fields.get("score"),
        ownership=array("ownership"),
        moves_left=fields.get("moves_left"),
        terminal=fields.get("terminal"),
        reason=fields.get("reason"),
        guessed=fields.get("guessed"),
        state=fields.get("state"),
        memory=fields.get("memory"),
        outputs=None if outputs is None else {name: unpack(tensor) for name, tensor in outputs.items()},
        planes=None if planes is None else {name: unpack(tensor) for name, tensor in planes.items()},
    )


def _parse(body: bytes) -> Json | None:
    try:
        reply = json.loads(body)
    except ValueError:
        return None
    return reply if isinstance(reply, dict) else None


def refusal_of(status: int, body: bytes) -> ServerError:
    """A proxy's error page becomes the code `http_error`."""
    if isinstance(error := (_parse(body) or {}).get("error"), dict):
        return ServerError(error.get("message", ""), status, error.get("code", "http_error"), error.get("index"))
    excerpt = body[:200].decode(errors="replace").strip()
    return ServerError(f"the reply is not boardeval's; check the URL and any proxy: {excerpt!r}", status, "http_error")


def read_reply(status: int, body: bytes) -> Json:
    """The reply's object, or else its error."""
    reply = _parse(body)
    # /health answers 503 with its usual report while the server loads or drains.
    if reply is not None and (status == 200 or (status == 503 and "status" in reply and "backend" in reply)):
        return reply
    raise refusal_of(status, body)
