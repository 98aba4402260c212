"""Go on the play page, and other games that are pasted or have no cells, in Chromium."""

import shutil

import games
import harness
import pytest
from games import library
from harness import Server, wait_until
from play_page import PHONE, Page
from selenium.webdriver import Keys

pytestmark = pytest.mark.release_only

SMALL_GO = {"rules": "go", "rows": 5, "planes": ["mover", "opponent"]}
# Black's wall on the F line owns the six columns from A, where White's B5 is dead. White has the other three.
WALLS = "(;SZ[9]KM[7.5]C[a (note\\]]AB[fa:fi][cc][cg][de]AW[ga:gi]PL[W];W[be](;B[ce])(;B[aa]))"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    games.model(folder / "go.onnx", SMALL_GO, (2, 5, 5), 26)
    games.chess_model(folder / "chess.onnx")
    games.model(folder / "boardless.onnx", {"rules": "noughts"}, (2, 3, 3), 9)
    with Server(folder, "--game", library("faulty_game"), FAULT="bare") as running:
        yield running


def paste(page, text):
    page.browser.execute_script("arguments[0].value = arguments[1]", page.find("#pasted"), text)
    page.click("#paste button")
    assert page.text("#paste-error") == ""


def points(page, selector):
    return page.each(f".cell{selector}", "e.ariaLabel.split(',')[0]")


def test_a_capture_a_ko_and_two_passes(browser, server):
    page = Page(browser, server.port, "go&side=both&moves=b4+c4+a3+b3+b2+c2+e1+d3", PHONE)
    assert page.each("#size, #ownership", "e.checkVisibility() && !e.disabled") == [False, False]
    page.find("[aria-label^='C3,']").send_keys(Keys.ENTER)
    page.settle()
    assert (points(page, ":has(.player-1)"), points(page, ".last")) == (["C4", "D3", "C2"], ["C3"])
    assert page.text("#tally") == "Prisoners: Black 1, White 0"

    page.find("[aria-label^='B3,']").click()
    wait_until(lambda: "ko" in page.text("#refusal"))
    assert len(browser.get_log("browser")) == 1 and page.moves()[-1] == "C3"

    page.press("p")
    assert page.text("#status") == "White passed. Black to move"
    page.click("#pass")
    assert (page.text("#status"), page.each("#pass", "e.disabled")) == ("Game over: both passed", [True])
    page.click("#undo")
    page.move("B3")
    assert page.moves()[-3:] == ["C3", "pass", "B3"]
    assert page.each("html", "e.scrollWidth") == [PHONE[0]]


def test_katago_scores_a_pasted_game_and_plays_on_another_size(browser, tmp_path):
    path = shutil.copy(games.shared("go/g170-b6c96-s175395328-d26788732.bin.gz"), tmp_path / "kata.bin.gz")
    harness.write_manifest(tmp_path / "kata.json", board={"rules": "go", "rows": 9})
    with Server(path) as server:
        page = Page(browser, server.port, "kata&side=both&level=0")
        assert points(page, ".star") == ["C7", "G7", "E5", "C3", "G3"]
        paste(page, WALLS)
        page.click("#pass", "#pass")
        browser.refresh()
        page.settle()
        page.photograph("go-ended")
        assert (page.moves(), points(page, ".dead")) == (["B5", "C5", "pass", "pass"], ["B5"])
        whites_lead = server.evaluate(sgf=WALLS, moves="pass pass")["score"]
        assert page.text("#score") == f"Estimate: Black by {-whites_lead:.1f}"
        assert page.each(".cell", "!!e.querySelector('.by-first')") == ([True] * 6 + [False] * 3) * 9

        page.choose("size", "13")
        page.choose("side", "1")
        assert "size=13" in browser.current_url and len(page.owners()) == 13 * 13
        assert points(page, ":has(.player-0)") == page.moves() != []


def test_a_pasted_pgn(browser, server):
    page = Page(browser, server.port, "chess")
    paste(page, '[Event "?"]\r\n\r\n1. e4 e5 2. Bc4 {aims at f7} Nc6 3. Qh5 Nf6?? (3... g6) 4. Qxf7# 1-0')
    assert page.text("#status") == "White wins"
    page.click("#undo")
    assert page.moves() == ["e4", "e5", "Bc4", "Nc6", "Qh5"]


def test_moves_that_are_on_no_cell_are_not_passes(browser, server):
    page = Page(browser, server.port, "boardless&side=both&moves=0+4")
    page.photograph("boardless")
    assert (page.text("#status"), page.each("#pass", "e.hidden")) == ("X to move", [True])
    assert page.each("#other-moves button", "e.innerText") == [*"1235678"]
    page.click("#other-moves :last-child")
    assert page.moves() == [*"048"]
