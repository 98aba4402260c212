"""Replacing a served model's files, and waiting for the server to follow."""

from __future__ import annotations

import json
import os
import time
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from boardeval import _torch
from boardeval._errors import Error, ServerError

if TYPE_CHECKING:
    from boardeval._client import Client

_POLL_SECONDS = 0.05
_WATCH_SECONDS = 2  # by when a watching server has seen a change
_MAY_NOT_RELOAD = (401, 403)
_EXTERNAL_DATA_KEY = b"\x0a\x08location"


class Serializable(Protocol):
    def SerializeToString(self) -> bytes: ...


@runtime_checkable
class TorchModule(Protocol):
    def named_modules(self) -> Any: ...


Onnx = str | os.PathLike[str] | bytes | Serializable
Checkpoint = Onnx | TorchModule


def exported(checkpoint: Checkpoint, example: Any) -> Onnx:
    """A PyTorch module as ONNX, and any other checkpoint as it is."""
    if isinstance(checkpoint, TorchModule):
        return _torch.export(checkpoint, example)
    if example is not None:
        raise TypeError(f"`example` is for a PyTorch module, and this is a {type(checkpoint).__name__}")
    return checkpoint


def write_atomically(path: Path, content: bytes) -> None:
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}")  # the server passes over hidden names
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def model_files(path: Path, model: bytes, manifest: Mapping[str, Any] | None) -> dict[Path, bytes]:
    """In the order to write them: a new model must not appear without its manifest."""
    if path.suffix.lower() != ".onnx" or path.name.startswith("."):
        raise ValueError(f"{path} would not be served; expected a path like FOLDER/NAME.onnx")
    if manifest is None:
        return {path: model}
    return {path.with_suffix(".json"): json.dumps({"format": 1, **manifest}, indent=2).encode() + b"\n", path: model}


def write_model(path: Path, model: bytes, manifest: Mapping[str, Any]) -> Path:
    files = model_files(path, model, manifest)
    path.parent.mkdir(parents=True, exist_ok=True)
    for each, content in files.items():
        write_atomically(each, content)
    return path


def _read_whole(source: Path) -> bytes:
    """With external weights taken in, because only one file can be replaced atomically."""
    content = source.read_bytes()
    if _EXTERNAL_DATA_KEY not in content:
        return content
    try:
        import onnx
    except ImportError:
        raise Error(f"{source} has external weights; install onnx, or export with external_data=False") from None
    return bytes(onnx.load(source).SerializeToString())


def _read_manifest(path: Path) -> dict[str, Any]:
    try:
        manifest = json.loads(path.read_bytes())
    except ValueError as error:
        raise Error(f"{path} is no manifest: {error}; mend it, or pass `manifest`") from None
    if not isinstance(manifest, dict):
        raise Error(f"{path} is no manifest: expected a JSON object; mend it, or pass `manifest`")
    return manifest


def _files_of(checkpoint: Onnx, path: Path, manifest: Mapping[str, Any] | None) -> dict[Path, bytes]:
    if isinstance(checkpoint, str | os.PathLike):
        source = Path(checkpoint)
        if manifest is None and source.with_suffix(".json").exists():
            manifest = _read_manifest(source.with_suffix(".json"))
        return model_files(path, _read_whole(source), manifest)
    if isinstance(checkpoint, bytes):
        return model_files(path, checkpoint, manifest)
    if not hasattr(checkpoint, "SerializeToString"):
        raise TypeError(f"a {type(checkpoint).__name__} is no checkpoint; pass a PyTorch module, or export it to ONNX")
    return model_files(path, checkpoint.SerializeToString(), manifest)


def _state(client: Client, name: str) -> tuple[str | None, str | None]:
    """The model's version, and why its last load failed."""
    listing = client.models()
    version = next((model["model_version"] for model in listing["models"] if model["name"] == name), None)
    return version, next((each["message"] for each in listing["failed"] if each["name"] == name), None)


def _settled_state(client: Client, name: str) -> tuple[str | None, str | None]:
    """The state, without the failure of a file that has since been taken back.

    Such a failure would clear by itself, and that would pass for the effect of the next checkpoint.
    """
    state = _state(client, name)
    if not all(state):
        return state
    try:
        client.reload(name)
    except ServerError as refusal:
        if refusal.status in _MAY_NOT_RELOAD:
            _wait_for_failure_to_clear(client, name)
    return _state(client, name)


def _wait_for_failure_to_clear(client: Client, name: str) -> None:
    give_up = time.monotonic() + _WATCH_SECONDS
    while _state(client, name)[1] and time.monotonic() < give_up:
        time.sleep(_POLL_SECONDS)


def _wait_for_watcher(client: Client, name: str, before: tuple[str | None, str | None], timeout: float) -> str:
    start = time.monotonic()
    while time.monotonic() - start < timeout:
        version, failure = _state(client, name)
        if version and version != before[0]:
            return version
        if version and before[1] and not failure and time.monotonic() - start > _WATCH_SECONDS:
            return version  # the checkpoint that was serving has replaced a bad file
        if failure and (failure != before[1] or time.monotonic() - start > timeout - _WATCH_SECONDS):
            raise ServerError(failure, 422, "bad_model")
        time.sleep(_POLL_SECONDS)
    raise Error(f"{name} did not change in {timeout:g} s; give the client `admin_key`, or the server --watch")


def publish(client: Client, checkpoint: Onnx, path: Path, manifest: Mapping[str, Any] | None, timeout: float) -> str:
    files = _files_of(checkpoint, path, manifest)
    before = _settled_state(client, path.stem)
    earlier = {each: each.read_bytes() if each.exists() else None for each in files}
    changed = earlier != files
    try:
        for each, content in files.items():
            if content != earlier[each]:
                write_atomically(each, content)
        try:
            version = client.reload(path.stem)
        except ServerError as refusal:
            if refusal.status not in _MAY_NOT_RELOAD:
                raise
            return before[0] if before[0] and not changed else _wait_for_watcher(client, path.stem, before, timeout)
    except (ServerError, OSError) as error:
        if not isinstance(error, ConnectionError):  # after which the server may hold either version
            _restore(earlier)
        raise
    if changed and version == before[0] and not before[1]:  # the serving checkpoint may replace a bad file
        _restore(earlier)  # or a second try would find nothing to change, and pass
        raise Error(f"the server's {path.stem} did not change, so it is not read from {path}; publish to its folder")
    return version


def _restore(earlier: Mapping[Path, bytes | None]) -> None:
    for path, content in earlier.items():
        if content is None:
            path.unlink(missing_ok=True)
        else:
            write_atomically(path, content)
