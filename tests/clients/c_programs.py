"""Runs the programs that are built on the C client, and their tools."""

import subprocess

import harness


def run(program, *arguments, stdin=b"", status=0, **variables):
    command = [harness.BINARY.parent / program if program.startswith(("c_client", "example")) else program, *arguments]
    environment = harness.environment(**variables)
    done = subprocess.run(list(map(str, command)), input=stdin, capture_output=True, env=environment, timeout=120)
    assert done.returncode == status, done.stderr.decode()
    return (done.stderr if status else done.stdout).decode()
