"""docs/walkthroughs/bot.md, with made-up networks in place of those that it downloads."""

import gzip
import json
import runpy

import chess
import harness
import lc0_files
import pytest
from harness import wait_until
from selenium.webdriver.support.select import Select
from sgfmill import common
from walkthrough import Reader

pytestmark = pytest.mark.release_only


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bot")
    lc0 = lc0_files.serialise(lc0_files.network(lc0_files.LAYOUTS["attention-policy"]))
    katago = runpy.run_path(harness.ROOT / "tests/fuzz/katago_seeds.py")["network"](version=11, is_binary=True)
    (folder / "maia-1900.pb.gz").write_bytes(gzip.compress(lc0, 1))
    (folder / "kata1.bin.gz").write_bytes(gzip.compress(katago))
    with Reader(folder, harness.BINARY) as reader:
        reader.follow("bot.md")
        yield reader


def test_its_commands_give_legal_moves(reader):
    assert json.loads(reader.output_of('"visits": 400'))["visits"] == 400
    assert json.loads(reader.output_of("temperature"))["move"] in list("1234567")

    board = chess.Board()
    board.push_uci("e2e4")
    assert chess.Move.from_uci(reader.output_of("./maia").partition("bestmove")[2].split()[0]) in board.legal_moves
    assert common.move_from_vertex(reader.output_of("genmove").split()[-1], 9) != common.move_from_vertex("E5", 9)


def test_its_page_plays_a_game_to_the_end(reader, browser):
    def text(name):
        return browser.find_element("id", name).text

    def rows():
        return [row.split() for row in text("board").splitlines()]

    browser.get(f"http://127.0.0.1:{reader.ports['8000']}/")
    wait_until(rows)
    Select(browser.find_element("id", "level")).select_by_visible_text("hard")
    turns = 0
    while not text("status"):
        browser.find_elements("tag name", "button")[rows()[0].index(".")].click()
        wait_until(lambda: not browser.find_element("id", "columns").get_property("inert"))
        turns += 1
        assert text("board").count("X") == text("board").count("O") == turns, text("status")
    assert text("status") == "A loss for X" and browser.get_log("browser") == []
