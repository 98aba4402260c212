"""Makes fresh Debian systems, and runs commands in them."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import harness
import pytest

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="debootstrap needs root")

# So that the fresh system reaches the package sources that this one does.
NETWORK_FILES = [
    "etc/resolv.conf",
    "etc/hosts",
    "etc/pip.conf",
    "root/.config/pip",
    "etc/apt/apt.conf.d",
    "usr/local/share/ca-certificates",
]
NETWORK_VARIABLES = {
    name: value for name, value in os.environ.items() if re.match(r"PIP_|\w+_proxy$", name, re.IGNORECASE)
}


def passes(*command, **keywords):
    done = subprocess.run(command, capture_output=True, text=True, **keywords)
    assert done.returncode == 0, (done.stdout + done.stderr)[-8000:]
    return done.stdout


def bootstrap(root):
    root.chmod(0o755)
    passes("debootstrap", "--variant=minbase", "bookworm", root)
    for name in filter(lambda name: Path("/", name).exists(), NETWORK_FILES):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        passes("cp", "-rLT", f"/{name}", root / name)


def inside(root, script, user="0:0", read_only=False, **variables):
    """The command for a shell there. Its mounts are private, and go when it ends."""
    mounts = f"mount --bind {root} {root} && mount -t proc proc {root}/proc && mount --rbind /dev {root}/dev"
    mounts += f" && mount -o remount,bind,ro {root}" * read_only
    variables = (
        {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/root"} | NETWORK_VARIABLES | variables
    )
    entry = [
        "chroot",
        f"--userspec={user}",
        str(root),
        "env",
        "-i",
        *map("=".join, variables.items()),
        "sh",
        "-ec",
        script,
    ]
    return ["unshare", "--mount", "sh", "-ec", f"{mounts} && exec {shlex.join(entry)}"]


def run(root, script, **keywords):
    return passes(*inside(root, script, **keywords))


def install(root, packages):
    script = f"apt-get update && apt-get install -y --no-install-recommends {packages}"
    run(root, script, DEBIAN_FRONTEND="noninteractive")


def copy_source(folder):
    files = subprocess.check_output(["git", "ls-files", "-co", "--exclude-standard"], cwd=harness.ROOT, text=True)
    for name in files.splitlines():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(harness.ROOT / name, folder / name)


def assert_serves(command, while_serving=lambda port: None):
    """The built-in network, which must see that the first column wins."""
    moves = ["1", "2", "1", "2", "1", "2"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            port = int(server.stdout.readline().rpartition(":")[2])
            client = harness.Client(port)
            assert client.evaluate(moves=moves, top_k=1)["action_names"] == ["1"]
            status, found = client.request("POST", "/search", {"moves": moves, "visits": 50})
            assert (status, found["move"], found["proven"]) == (200, "1", "win")
            while_serving(port)
        finally:
            server.terminate()
    assert server.returncode == 0
