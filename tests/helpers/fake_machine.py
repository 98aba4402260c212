"""Made-up machines for doctor to examine, through tests/gpu/fake_machine.c."""

import harness

MODULE = {"proc/driver/nvidia/version": "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  550.54.14  Release\n"}
CARD = {"sys/bus/pci/devices/0000:01:00.0/vendor": "0x10de\n", "sys/bus/pci/devices/0000:01:00.0/class": "0x030200\n"}
NODES = {"dev/nvidia0": "", "dev/nvidiactl": ""}
HOST = CARD | MODULE | NODES
CONTAINER = {".dockerenv": ""}
NO_LIBRARY = {"FAKE_MACHINE_LACKS": "libcuda.so"}


def machine(folder, files):
    """A file whose text is None may not be opened."""
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text or "")
        (folder / name).chmod(0 if text is None else 0o666)
    return {"LD_PRELOAD": str(harness.BINARY.parent / "libfake_machine.so"), "FAKE_MACHINE": str(folder)}
