"""The play page and the JavaScript client, in Chromium."""

import games
import harness
import pytest
from games import CONNECT_FOUR, REVERSI, Game
from harness import Server, wait_until
from play_page import PHONE, Page, run_module
from selenium.webdriver import Keys
from selenium.webdriver.support.expected_conditions import alert_is_present
from selenium.webdriver.support.wait import WebDriverWait

pytestmark = pytest.mark.release_only

HOSTILE = "<img src=x onerror=\"document.title='hacked'\">&$HOME"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    games.chess_model(folder / "chess.onnx")
    games.model(folder / "reversi.onnx", REVERSI | {"rows": 4, "columns": 4}, (16,), 16)
    unruled = {"rows": 2, "columns": 3, "players": ["<b>", "'"], "planes": ["mover"], "actions": "cells"}
    games.model(folder / f"{HOSTILE}.onnx", unruled, (2, 3), 6)
    harness.small_tower().save(folder / "tensors.onnx")
    with Server(games.BUILTIN, folder, "--expect-gpu", "--backend=cpu") as running:
        yield running


def test_a_whole_game_of_connect_four_with_the_mouse(browser, server):
    page, game = Page(browser, server.port, "connect4"), Game(CONNECT_FOUR)
    assert page.each("#model option", "e.text") == [HOSTILE, "chess", "connect4", "reversi"]
    page.click("#developer summary")
    assert page.text("#backend") == "cpu · fp32"
    assert server.get("/health")["fallback_reason"] in page.text("#fallback")
    while legal := game.legal():
        reply = server.evaluate(model="connect4", board=game.rows())
        shares = page.each(".cell .share", "parseInt(e.textContent) || 0")
        assert [sum(shares[column::7]) for column in range(7)] == pytest.approx(
            [100 * p for p in reply["policy"]], abs=1
        )
        assert float(page.find("#value-bar").get_attribute("aria-valuenow")) == pytest.approx(reply["value"], abs=0.006)
        page.point(f"[data-cell='{legal[len(game.moves) % len(legal)]}']")
        for name in page.moves()[len(game.moves) :]:
            game.play(int(name) - 1)
        assert page.owners() == game.ago(0).ravel().tolist()
    assert page.text("#status") == "Yellow wins" and page.curl()["terminal"] == "loss"
    page.photograph("won")
    page.click("#undo")
    assert page.owners() == game.ago(2).ravel().tolist() and page.text("#status") == "Red to move"
    page.point("#copy")
    wait_until(lambda: page.text("#copy") == "Copied")


def test_by_keyboard_at_the_size_of_a_phone(browser, server):
    page = Page(browser, server.port, "connect4", PHONE)
    page.choose("strength", "0")
    browser.execute_script("document.getElementById('model').focus()")
    page.press(Keys.TAB, Keys.LEFT, Keys.LEFT, Keys.ENTER)
    assert page.moves() == ["2", *server.evaluate(model="connect4", moves="2", top_k=1)["action_names"]]
    page.press("7")
    assert page.moves()[2] == "7"
    assert page.each("html", "e.scrollWidth") == [PHONE[0]] and min(page.each(".cell", "e.offsetWidth")) >= 44
    page.photograph("phone")
    page.press("u")
    assert len(page.moves()) == 2
    page.press("n")
    assert not any(page.owners())
    page.choose("side", "1")
    assert page.moves() == ["4"]


def test_chess_with_en_passant_promotion_and_castling(browser, server):
    page = Page(browser, server.port, "chess")
    page.choose("side", "both")
    line = ["e2e4", "g8f6", "e4e5", "d7d5", "e5d6", "e7e6", "d6c7", "f8e7", "c7b8", "e8g8"]
    for name in line:
        page.move(name)
        if name == "c7b8":
            page.click("#promotion [value=n]")
            wait_until(lambda: "c7b8n" in page.moves())
            page.settle()
    labels = " ".join(page.each(".cell", "e.ariaLabel"))
    assert all(text in labels for text in ("b8, white knight", "d5, empty", "f8, black rook", "g8, black king"))
    page.choose("strength", "50")
    page.choose("side", "1")
    assert len(page.moves()) == len(line) + 1 and page.each(".cell", "e.ariaLabel")[0].startswith("h1")


def test_reversi_to_its_end_with_a_pass_that_the_network_lacks(browser, server):
    page, game = Page(browser, server.port, "reversi"), Game(REVERSI | {"rows": 4, "columns": 4})
    page.choose("side", "both")
    while legal := game.legal():
        action = legal[2 % len(legal)]
        page.click("#pass" if action == 16 else f"[data-cell='{action}']")
        assert page.owners() == game.play(action).ago(0).ravel().tolist()
    assert "pass" in page.moves()
    assert page.text("#status") == ("Black wins" if game.ago(0).sum() > 0 else "White wins")


def test_a_board_with_no_rules_can_be_edited_and_its_text_stays_text(browser, server):
    page = Page(browser, server.port, "")
    page.click("[data-cell='0']", "[data-cell='4']", "[data-cell='4']")
    assert page.each(".piece", "e.textContent") == ["<b>", "'"] and page.each("img, .piece b", "1") == []
    page.click("#developer summary")
    reply = page.curl()
    assert reply["model"] == HOSTILE and reply["state"]["board"] == [["<b>", ".", "."], [".", "'", "."]]


def test_the_client(browser, server):
    many, model, error = run_module(
        browser,
        server,
        """
        const positions = [{ input: new Float32Array(84) }, { moves: "44" }];
        return [
          await client.evaluateMany(positions, { model: "connect4", packed: true }),
          await client.model((await client.models())[0].name),
          await client.evaluateMany([{ moves: [] }, { moves: "9" }], { model: "connect4" })
            .catch((error) => [error instanceof BoardevalError, error.status, error.code, error.index]),
        ];""",
    )
    for result, moves in zip(many["results"], ("", "44"), strict=True):
        assert result["policy"] == pytest.approx(server.evaluate(model="connect4", moves=moves)["policy"], abs=1e-5)
    assert model["name"] == HOSTILE and error == [True, 400, "bad_value", 1]
    assert ["400" in entry["message"] for entry in browser.get_log("browser")] == [True]


def test_the_client_sends_numbers_that_json_lacks(browser, server):
    big, like_buffer, refusal = run_module(
        browser,
        server,
        """
        const ask = (request) => client.evaluate({ model: "connect4", ...request });
        return [
          await ask({ input: new BigInt64Array(84) }),
          await ask({ input: Object.assign(new Uint8Array(84), { toJSON: () => ({ type: "Buffer" }) }) }),
          await ask({ moves: [], temperature: Infinity }).catch((error) => error.message),
        ];""",
    )
    for result in (big, like_buffer):
        assert result["policy"] == pytest.approx(server.evaluate(model="connect4", moves="")["policy"], abs=1e-5)
    assert "temperature" in refusal and "Infinity" in refusal
    assert ["400" in entry["message"] for entry in browser.get_log("browser")] == [True]


def test_the_search_finds_what_a_blind_network_cannot(browser, server):
    """With flat priors and no values, only search sees that 2 or 5 makes three with both ends open."""
    bare, searched = run_module(
        browser,
        server,
        """
        const { search } = await import("/play/search.js");
        const judge = async (lines) => {
          const positions = lines.map((line) => ({ moves: [..."3344", ...line] }));
          const { results } = await client.evaluateMany(positions, { model: "connect4", sparse: true });
          return results.map(({ action_names, terminal, value }) =>
            ({ moves: action_names.map((name) => ({ name, prior: 1 / 7 })), value: terminal ? value : 0 }));
        };
        const [start] = await judge([[]]);
        const choose = (visits) => search(start, judge, { visits, maxLeaves: 32, onProgress() {} });
        return [await choose(0), await choose(1000)];""",
    )
    assert bare == "1" and searched in ("2", "5")


def test_it_asks_for_the_api_key(browser, tmp_path):
    (tmp_path / "key").write_text("open-sesame")
    with Server(f"--api-key-file={tmp_path / 'key'}") as guarded:
        browser.get(f"http://127.0.0.1:{guarded.port}/")
        for key in ("wrong", "open-sesame"):
            question = WebDriverWait(browser, 60).until(alert_is_present())
            question.send_keys(key)
            question.accept()
        wait_until(lambda: len(browser.find_elements("css selector", ".cell .share")) >= 7)
        assert all("401" in entry["message"] for entry in browser.get_log("browser"))
        browser.get("about:blank")
