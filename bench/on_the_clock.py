"""The UCI engine against a weakened Stockfish on a fast clock, with python-chess as the GUI and the arbiter."""

import random
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import chess
from chess.engine import EngineError, EngineTerminatedError, Limit, SimpleEngine
from programs import BUILD
from report import ENGINE_PRECISION_NOTE, Report, table
from turns import Settings

NETWORK = "chess-lc0-maia1900"
STOCKFISH = Path("/usr/games/stockfish")
STOCKFISH_ELO = 1800
GAMES = 100
INCREMENTS_IN_CLOCK = 100
OPENING_PLIES = 2


@dataclass
class Tally:
    """Of our engine. A fault ends its game."""

    endings: Counter[str] = field(default_factory=Counter)
    moves: int = 0
    least_clock: float = float("inf")


def opening(seed: int) -> chess.Board:
    board, chance = chess.Board(), random.Random(seed)
    for _ in range(OPENING_PLIES):
        board.push(chance.choice(list(board.legal_moves)))
    return board


def play(ours: SimpleEngine, stockfish: SimpleEngine, number: int, seconds: float, tally: Tally) -> str:
    """Games go to their end: nobody claims a draw, and Stockfish may overstep its time."""
    board, our_side = opening(number // 2), chess.COLORS[number % 2]
    clocks, increment = dict.fromkeys(chess.COLORS, seconds), seconds / INCREMENTS_IN_CLOCK
    while not (outcome := board.outcome()):
        side = board.turn
        engine = ours if side == our_side else stockfish
        limit = Limit(
            white_clock=clocks[chess.WHITE], black_clock=clocks[chess.BLACK], white_inc=increment, black_inc=increment
        )
        start = time.monotonic()
        try:
            move = engine.play(board, limit, game=number).move
        except EngineTerminatedError as problem:
            raise RuntimeError(f"{engine.id['name']} ended: {problem}") from problem
        except EngineError:
            move = None
        clocks[side] -= time.monotonic() - start

        if side == our_side:
            tally.moves += 1
            tally.least_clock = min(tally.least_clock, clocks[side])
            if clocks[side] < 0:
                return "Losses on time"
        if not move or move not in board.legal_moves:
            if side != our_side:
                raise RuntimeError(f"Stockfish made an illegal move in {board.fen()}")
            return "Illegal moves"
        clocks[side] = max(clocks[side], 0) + increment
        board.push(move)
    return {our_side: "Wins", None: "Draws"}.get(outcome.winner, "Losses")


def against_stockfish(settings: Settings) -> Report:
    model = next((path for path in settings.networks if path.stem == NETWORK), None)
    if not model:
        return Report("", [f"Skipped, since no PATH has {NETWORK}.onnx."])
    if not STOCKFISH.exists():
        return Report("", [f"Skipped, since there is no {STOCKFISH}."])

    tally = Tally()
    command = [str(BUILD / "boardeval"), "uci", str(model), "--backend=cpu", "--threads=1"]
    with SimpleEngine.popen_uci(command) as ours, SimpleEngine.popen_uci(str(STOCKFISH)) as stockfish:
        stockfish.configure({"UCI_LimitStrength": True, "UCI_Elo": STOCKFISH_ELO})
        opponent = stockfish.id["name"]
        for number in range(GAMES):
            ending = play(ours, stockfish, number, settings.seconds, tally)
            tally.endings[ending] += 1

    endings = ["Wins", "Draws", "Losses", "Illegal moves", "Losses on time"]
    row = [NETWORK, *(str(tally.endings[ending]) for ending in endings), f"{tally.least_clock * 1000:.0f} ms"]
    clock = f"{settings.seconds:g} s and {settings.seconds / INCREMENTS_IN_CLOCK:g} s a move"
    note = f"{GAMES} games at {clock}, against {opponent} held to {STOCKFISH_ELO} Elo. We made {tally.moves:,} moves."
    return Report(table(["Network", *endings, "Least on our clock"], [row]), [note, ENGINE_PRECISION_NOTE])
