"""Drives the stand-in driver of tests/gpu/stand_in, whose header lists the settings."""

import collections
import json

import harness

INVALID_VALUE, OUT_OF_MEMORY, LAUNCH_FAILED = 1, 2, 719
TOLERANCES = {"fp32": 1e-4, "fp16": 0.02}


class Gpu:
    def __init__(self, path):
        self.path, self.log_path = path, path.with_suffix(".log")
        self.variables = harness.stand_in_variables() | {"STAND_IN_SETTINGS": str(path)}
        self.log_start = 0
        self.log_path.touch()
        self.set()

    def set(self, **settings):
        """Replaces all settings, for a running server too."""
        draft = self.path.with_suffix(".draft")
        draft.write_text("".join(f"{key} {value}\n" for key, value in settings.items()))
        draft.replace(self.path)

    def events(self):
        """Counts lines such as "ran affine" and "call cuMemAlloc", since it was last asked."""
        text = self.log_path.read_text()[self.log_start :]
        self.log_start += len(text)
        return collections.Counter(text.splitlines())

    def run(self, *arguments, **variables):
        return harness.run(*arguments, **(self.variables | variables))

    def evaluate(self, model, body, *flags):
        return harness.evaluate(model, body, *flags, **self.variables)

    def serve(self, *arguments, **variables):
        return harness.Server(*arguments, **(self.variables | variables))

    def doctor(self, *arguments, **variables):
        done = self.run("doctor", "--json", *arguments, **variables)
        return done.returncode, json.loads(done.stdout)


def kernels(events):
    return {line.removeprefix("ran ") for line in events if line.startswith("ran ")}


def expected_result(peer, planes, legal=None):
    """For a network of networks.tower."""
    answer = peer({"planes": planes[None]})
    return harness.masked_softmax(answer["policy"], legal), answer["value"]


def assert_right(result, expected, tolerance=harness.TOLERANCE):
    harness.assert_close(result["policy"], expected[0], tolerance)
    harness.assert_close(result["value"], expected[1], tolerance)
