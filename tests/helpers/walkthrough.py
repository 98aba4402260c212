"""Follows a page of docs/walkthroughs as a reader would.

A fenced `sh` block is run, and any other is saved under the name that ends the text before it. Indented blocks,
which install and download, are left to the caller.
"""

import contextlib
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

PAGES = Path(__file__).resolve().parents[2] / "docs/walkthroughs"
BLOCK = re.compile(r"(?:`(\S+)`:\n\n)?^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
SERVERS = ("boardeval serve", "python3 -m http.server")


class Reader(contextlib.ExitStack):
    """The page's servers run until the `with` block ends, on free ports in place of the page's."""

    def __init__(self, folder, binary):
        super().__init__()
        self.folder = folder
        self.ports = {written: self.reserve_port() for written in ("8080", "8000")}
        self.outputs = {}

        (folder / ".bin").mkdir()
        (folder / ".bin/boardeval").symlink_to(binary)
        self.variables = {name: value for name, value in os.environ.items() if not name.startswith("BOARDEVAL_")}
        self.variables |= {
            "PATH": os.pathsep.join([str(folder / ".bin"), os.path.dirname(sys.executable), os.environ["PATH"]]),
            "BOARDEVAL_PORT": self.ports["8080"],
            "CUDA_VISIBLE_DEVICES": "",
            "PYTHONUNBUFFERED": "1",
            "no_proxy": "localhost",
        }

    def reserve_port(self):
        """A server can bind it too, since this socket never listens."""
        holder = self.enter_context(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        return str(holder.getsockname()[1])

    def follow(self, page):
        for name, language, written in BLOCK.findall((PAGES / page).read_text()):
            text = re.sub(r"\b(8080|8000)\b", lambda port: self.ports[port[0]], written)
            if language != "sh":
                (self.folder / name).write_text(text)
            elif text.startswith(SERVERS):
                self.start(text)
            else:
                self.outputs[written] = self.run(text)

    def output_of(self, words):
        (output,) = (output for commands, output in self.outputs.items() if words in commands)
        return output

    def run(self, commands):
        command = ["bash", "-e", "-o", "pipefail", "-c", commands]
        done = subprocess.run(command, cwd=self.folder, env=self.variables, capture_output=True, text=True)
        assert done.returncode == 0, commands + done.stdout + done.stderr
        return done.stdout

    def start(self, line):
        command = ["bash", "-c", f"exec {line}"]
        server = subprocess.Popen(command, cwd=self.folder, env=self.variables, stdout=subprocess.PIPE, text=True)
        self.enter_context(server)
        self.callback(server.terminate)
        assert server.stdout.readline().startswith("Serving"), line
