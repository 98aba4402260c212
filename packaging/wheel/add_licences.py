"""Adds the licences of the bundled libraries to an unpacked wheel. Usage: add_licences.py FOLDER"""

import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

OPENBLAS = "libopenblas0-pthread"  # CMake copies it in, and not auditwheel
INTRODUCTION = """\
This wheel holds shared libraries from the packages below, changed only in their names and search paths.
Each has its licence in this folder, and may be replaced by a build of your own. These commands fetch
their source code, on {system}:

"""


def package_of(library: Path) -> str:
    """auditwheel has put a hash into the file's name. Its own list of packages misses those under /lib."""
    original = re.sub(r"-[0-9a-f]{8}\.", ".", library.name)
    return subprocess.check_output(["dpkg-query", "--search", f"*/{original}"], text=True).partition(":")[0]


def copy_licence(package: str, folder: Path) -> None:
    """Debian's files refer to the long licences by name, so those come too."""
    text = Path("/usr/share/doc", package, "copyright").read_text()
    (folder / f"{package}.txt").write_text(text)
    for licence in Path("/usr/share/common-licenses").iterdir():
        if re.search(rf"common-licenses/{re.escape(licence.name)}(?![-\w])", text):
            shutil.copyfile(licence, folder / licence.name)


def main() -> None:
    wheel = Path(sys.argv[1])
    (dist_info,) = wheel.glob("*.dist-info")
    folder = dist_info / "licenses/bundled"
    folder.mkdir()
    packages = sorted({OPENBLAS, *map(package_of, (wheel / "boardeval.libs").iterdir())})
    for package in packages:
        copy_licence(package, folder)

    line = "apt-get source ${source:Package}=${source:Version}    # ${Package}\n"
    sources = subprocess.check_output(["dpkg-query", "--show", f"--showformat={line}", *packages], text=True)
    system = platform.freedesktop_os_release()["PRETTY_NAME"]
    (folder / "README.txt").write_text(INTRODUCTION.format(system=system) + sources)


if __name__ == "__main__":
    main()
