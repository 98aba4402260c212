"""What search adds to the built-in network, on Pascal Pons' solved Connect Four positions. `-s` shows the figures."""

import json
import subprocess

import games
import harness
import numpy as np
import pytest
from games import BUILTIN

QUICKLY_SOLVED = ["Test_L3_R1", "Test_L2_R1", "Test_L2_R2"]
LABEL = np.dtype([("stones", "<u8", 2), ("outcomes", "i1", 7), ("ply", "i1")])
FULL_COLUMN = -2


@pytest.fixture(scope="module")
def solver(tmp_path_factory):
    program = tmp_path_factory.mktemp("solver") / "label"
    source = harness.ROOT / "examples/connect4/label.c"
    subprocess.run(["cc", "-O2", "-D_GNU_SOURCE", f"-I{harness.ROOT}", source, "-o", program], check=True)
    return program


def where_the_move_matters(solver, name):
    """Each game with the outcome of each column. Pons' own scores vouch for the solver."""
    text = (games.shared("pons") / name).read_bytes()
    moves, scores = zip(*map(str.split, text.decode().splitlines()), strict=True)
    outcomes = np.frombuffer(subprocess.check_output([solver], input=text), LABEL)["outcomes"]
    assert outcomes.max(axis=1).tolist() == np.sign(np.array(scores, int)).tolist()
    return [(game, row) for game, row in zip(moves, outcomes, strict=True) if len(set(row) - {FULL_COLUMN}) > 1]


def count_errors(cases, visits):
    bodies = [harness.encode({"moves": game, "visits": visits, "seed": 1, "top_k": 1}) for game, _ in cases]
    lines = harness.run("search", BUILTIN, stdin=b"\n".join(bodies)).stdout.splitlines()
    chosen = [json.loads(line)["action"] for line in lines]
    return sum(row[action] < row.max() for action, (_, row) in zip(chosen, cases, strict=True))


@pytest.mark.slow
def test_800_visits_leave_under_a_third_of_the_bare_policys_errors(solver):
    bare_errors = search_errors = 0
    for name in QUICKLY_SOLVED:
        cases = where_the_move_matters(solver, name)
        bare, searched = count_errors(cases, 1), count_errors(cases, 800)
        print(f"{name}: of {len(cases)}, the policy errs in {bare} and the search in {searched}")
        bare_errors += bare
        search_errors += searched
    assert 3 * search_errors < bare_errors
