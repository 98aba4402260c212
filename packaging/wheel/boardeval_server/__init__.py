"""The server that boardeval's wheel carries, and the `boardeval` command.

It stands apart from the client so that the command does not wait for NumPy to be imported.
"""

import importlib.resources
import importlib.util
import os
import signal
import sys

BINARY = str(importlib.resources.files(__name__) / "boardeval")  # after `pip install -e`, not beside this file

# Where NVIDIA's packages put cuBLAS 13, cuBLAS 12, cuDNN, and the compiler that cuDNN 9 for CUDA 12 loads.
_NVIDIA_FOLDERS = ("cu13/lib", "cublas/lib", "cudnn/lib", "cuda_nvrtc/lib")


def environment() -> dict[str, str]:
    """This process's variables, with NVIDIA's Python packages last in LD_LIBRARY_PATH."""
    nvidia = importlib.util.find_spec("nvidia")
    roots = (nvidia and nvidia.submodule_search_locations) or []
    folders = [os.path.join(root, folder) for root in roots for folder in _NVIDIA_FOLDERS]

    # An empty entry would make the loader search the current folder.
    path = filter(None, [os.environ.get("LD_LIBRARY_PATH"), *filter(os.path.isdir, folders)])
    return {**os.environ, "LD_LIBRARY_PATH": os.pathsep.join(path)}


def main() -> None:
    # Python ignores these, and the program that replaces it would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    os.execve(BINARY, ["boardeval", *sys.argv[1:]], environment())
