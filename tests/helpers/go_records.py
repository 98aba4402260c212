"""KataGo's own answers, from ../shared/go, and the requests that ask for them."""

import json

import numpy as np

COLUMNS = "ABCDEFGHJKLMNOPQRST"
SYMBOLS = {"B": "X", "W": "O"}


def request_for(record):
    rows = [["."] * record["width"] for _ in range(record["height"])]
    for colour, point in record["stones"]:
        rows[record["height"] - int(point[1:])][COLUMNS.index(point[0])] = SYMBOLS[colour]
    first = record["moves"][0][0] if record["moves"] else record["to_move"]
    return {
        "board": ["".join(row) for row in rows],
        "to_move": SYMBOLS[first],
        "moves": [point for _, point in record["moves"]],
        "rules": record["rules"],
        "komi": record["komi"],
    }


def load(path):
    return json.loads(path.read_text())


def differences(record, reply):
    """For a reply with `sparse` and `ownership`."""
    sign = 1 if record["to_move"] == "W" else -1
    assert reply["actions"] == [action for action, prior in enumerate(record["policy"]) if prior is not None]
    found = {
        "policy": np.abs(np.subtract(reply["priors"], [record["policy"][action] for action in reply["actions"]])).max(),
        "ownership": np.abs(np.subtract(reply["ownership"], np.multiply(record["ownership"], sign))).max(),
    }
    if "terminal" not in reply:
        wdl = [record["white_win"], record["no_result"], record["white_loss"]][::sign]
        found["value"] = max(np.abs(np.subtract(reply["wdl"], wdl)).max(), abs(reply["value"] - wdl[0] + wdl[2]))
        found["score"] = abs(reply["score"] - sign * record["white_lead"])
    return found
