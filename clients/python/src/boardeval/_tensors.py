"""Arrays to packed tensors, and back."""

import base64
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

_DTYPES = {"f32": "<f4", "f16": "<f2", "u8": "u1", "i32": "<i4", "i64": "<i8"}


def as_array(tensor: ArrayLike, field: str) -> NDArray[Any]:
    try:
        array = np.asarray(tensor)
    except (ValueError, TypeError, RuntimeError) as error:
        raise ValueError(f"{field} cannot be made a NumPy array: {error}") from error
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{field} holds {array.dtype}; expected real numbers or booleans in a regular array")
    return array


def _narrowest_kind(array: NDArray[Any]) -> str:
    if array.dtype.kind == "b" or array.size == 0:
        return "bits"
    if np.count_nonzero(array == 1) == np.count_nonzero(array):  # the usual case, and far quicker to tell
        return "bits"
    low, high = array.min().item(), array.max().item()
    if low >= 0 and high <= 255 and (array.dtype.kind != "f" or (array.astype(np.uint8) == array).all()):
        return "u8"
    # Past 2^24 a 32-bit float rounds whole numbers, which an integer input needs exactly.
    rounds = array.dtype.itemsize > 4 and 2**24 < max(-low, high) < 2**63
    if array.dtype.kind == "f" and not (rounds and (np.trunc(array) == array).all()):
        return "f16" if array.dtype.itemsize == 2 else "f32"
    return "i32" if low >= -(2**31) and high < 2**31 else "i64"


def pack(array: NDArray[Any]) -> dict[str, str]:
    """Row-major, in the smallest type that keeps what the server computes with."""
    kind = _narrowest_kind(array)
    if kind == "bits":
        data = np.packbits(array.astype(bool), axis=None, bitorder="little").tobytes()
    else:
        data = array.astype(_DTYPES[kind], copy=False).tobytes()
    return {kind: base64.b64encode(data).decode("ascii")}


def unpack(tensor: list[float] | dict[str, str], plain_dtype: DTypeLike | None = None) -> NDArray[Any]:
    if isinstance(tensor, list):
        return np.array(tensor, plain_dtype)
    ((kind, text),) = tensor.items()
    return np.frombuffer(bytearray(base64.b64decode(text)), _DTYPES[kind])  # a bytearray, to be writable
