"""Exporting a PyTorch module, for `publish`. PyTorch is imported only then."""

import inspect
import io
import warnings
from collections.abc import Mapping
from typing import Any

from boardeval._errors import Error

_OPSET = 17


def _as_tensor(value: Any, module: Any) -> Any:
    """On the module's device. Floats take its type, since NumPy's are 64 bits wide unless told otherwise."""
    import torch

    tensor = torch.as_tensor(value)
    weights = next((each for each in module.parameters() if each.is_floating_point()), torch.zeros(0))
    return tensor.to(weights.device, weights.dtype if tensor.is_floating_point() else tensor.dtype)


def _input_names(module: Any, count: int) -> list[str] | None:
    """Those of `forward`'s arguments."""
    parameters = inspect.signature(module.forward).parameters.values()
    names = [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
    return names[:count] if len(names) >= count else None


def _output_names(outputs: Any) -> list[str] | None:
    """A dict's keys or a named tuple's fields, which let the server tell the heads apart."""
    import torch

    named = outputs._asdict() if hasattr(outputs, "_asdict") else outputs
    if isinstance(named, Mapping) and all(isinstance(value, torch.Tensor) for value in named.values()):
        return [str(name) for name in named]
    return None


def _trace(module: Any, inputs: tuple[Any, ...]) -> bytes:
    import torch

    try:
        with torch.no_grad():
            outputs = module(*inputs)
    except (RuntimeError, TypeError, ValueError, IndexError) as error:
        raise Error(f"the module refuses `example`, which needs a batch axis as in training: {error}") from error

    content = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        # The tracer, because it is quick enough to run after every update.
        torch.onnx.export(
            module,
            inputs,
            content,
            input_names=_input_names(module, len(inputs)),
            output_names=_output_names(outputs),
            opset_version=_OPSET,
            dynamo=False,
        )
    return content.getvalue()


def export(module: Any, example: Any) -> bytes:
    """The module in evaluation mode, as an ONNX file. Each of its layers is left in the mode that it had."""
    if example is None:
        raise TypeError("a PyTorch module needs `example`: an input with its batch axis, or a tuple of them")
    modes = [(layer, layer.training) for layer in module.modules()]
    module.eval()
    try:
        inputs = example if isinstance(example, tuple) else (example,)
        return _trace(_unwrapped(module), tuple(_as_tensor(value, module) for value in inputs))
    finally:
        for layer, was_training in modes:
            layer.training = was_training


def _unwrapped(module: Any) -> Any:
    """Without the wrappers of torch.compile and of data parallelism, which cannot be traced."""
    import torch

    while True:
        if isinstance(module, torch.nn.DataParallel | torch.nn.parallel.DistributedDataParallel):
            module = module.module
        elif hasattr(module, "_orig_mod"):
            module = module._orig_mod
        else:
            return module
