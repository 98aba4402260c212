"""The play page's levels, hints, dragging, pasting and links, in Chromium."""

import games
import harness
import pytest
from games import CONNECT_FOUR, REVERSI, TIC_TAC_TOE, Game
from harness import Server, wait_until
from play_page import PHONE, Page, run_module
from selenium.webdriver import ActionChains, Keys

pytestmark = pytest.mark.release_only

ROOK_MATES = "6k1/5ppp/8/8/8/8/8/R3K3 w - - 0 1"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    games.chess_model(folder / "chess.onnx")
    games.model(folder / "reversi.onnx", REVERSI | {"rows": 4, "columns": 4}, (16,), 16)
    games.model(folder / "judge.onnx", TIC_TAC_TOE, (2, 3, 3), 0)
    harness.small_tower().save(folder / "tensors.onnx")
    with Server(games.BUILTIN, folder, "--expect-gpu", "--backend=cpu") as running:
        yield running


@pytest.fixture
def visit(browser, server):
    return lambda query, *size: Page(browser, server.port, query, *size)


def paste(page, text):
    page.find("#pasted").send_keys(text, Keys.ENTER)
    page.settle()


def searches(server, model):
    return server.metrics()[f'searches_total{{model="{model}"}}']


def test_a_game_on_a_phone_goes_through_search_and_its_link_restores_it(visit, server):
    page, game = visit("connect4&level=50", PHONE), Game(CONNECT_FOUR)
    assert (page.text("#curl"), page.text("#fallback")) == ("", "")
    before = searches(server, "connect4")
    while legal := game.legal():
        page.click(f"[data-cell='{legal[0]}']")
        for name in page.moves()[len(game.moves) :]:
            game.play(int(name) - 1)
        if len(game.moves) == 4:
            link, so_far = page.browser.current_url, game.ago(0).ravel().tolist()
            page.photograph("phone-game")
    assert page.text("#status") == "Yellow wins" and page.text("#lines .verdict") == "Wins"
    assert searches(server, "connect4") - before == len(game.moves) // 2
    assert page.each("html", "e.scrollWidth") == [PHONE[0]]

    page.browser.get(link)
    page.settle()
    assert (page.owners(), page.each("#strength", "e.value")) == (so_far, ["50"])
    page.click("#undo")
    assert len(page.moves()) == 2


def test_the_beginner_varies_its_play(browser, server):
    moves = run_module(
        browser,
        server,
        """
        const { LEVELS } = await import("/play/opponent.js");
        const positions = Array(60).fill({ moves: "4" });
        const { results } = await client.searchMany(positions, { model: "connect4", ...LEVELS[0].effort });
        return results.map((result) => result.move);""",
    )
    assert len(set(moves)) >= 3


def test_a_hint_after_pasted_moves(visit):
    page = visit("connect4")
    paste(page, "3344")
    assert (page.moves(), page.text("#status")) == ([*"3344"], "Red to move")
    page.point("#hint")
    wait_until(lambda: page.text("#progress").startswith("Hint"))
    assert (page.each(".hinted", "e.dataset.cell"), page.text("#lines .verdict")) in [
        (["36"], "Wins"),
        (["39"], "Wins"),
    ]

    page.find("#pasted").send_keys("4444444", Keys.ENTER)
    wait_until(lambda: "moves[6]" in page.text("#paste-error"))
    assert len(page.browser.get_log("browser")) == 1 and page.moves() == [*"3344"]


def test_lines_show_while_it_thinks_and_a_new_game_ends_the_search(visit, server):
    page = visit("connect4&moves=4453267&side=both&level=max")
    page.each("#side", "(e.value = '0') && e.onchange()")
    wait_until(lambda: len(page.each("#lines .line", "1")) == 3)
    assert page.text("#status") == "Yellow is thinking…"
    ended = server.metrics()['searches_cut_short_total{model="connect4"}']
    page.click("#new")
    wait_until(lambda: server.metrics()['searches_cut_short_total{model="connect4"}'] == ended + 1)
    assert page.moves() == []


def test_dragging_in_a_pasted_fen(visit):
    page = visit("chess")
    paste(page, f"position fen {ROOK_MATES} moves e1e2 g8h8")

    def drag(start, end):
        squares = (page.find(f"[aria-label^='{square},']") for square in (start, end))
        ActionChains(page.browser, duration=0).drag_and_drop(*squares).perform()
        page.settle()

    drag("a1", "b2")
    assert page.moves() == ["e1e2", "g8h8"]
    drag("a1", "a8")
    assert page.text("#status") == "White wins"
    page.browser.refresh()
    page.settle()
    assert (page.moves(), page.text("#status")) == (["e1e2", "g8h8", "a1a8"], "White wins")


def test_what_is_pasted_is_taken_apart(browser, server):
    pgn = f'[FEN "{ROOK_MATES}"]\r\n\r\n1. Ke2 {{slow}} (1. Ra8# (1. Ra7)) 1... Kh8 $1 2.Ra8# 1-0'
    records = run_module(
        browser,
        server,
        f"""
        const {{ readText }} = await import("/play/record.js");
        const [chess, reversi] = [(await client.model("chess")).board, (await client.model("reversi")).board];
        const texts = [[chess, {pgn!r}], [chess, " 8/8/8/8/8/8/8/K6k b - - b1b2"], [reversi, "B1a1, pass zz"]];
        return texts.map(([board, text]) => readText(board, text));""",
    )
    assert records == [
        {"fen": ROOK_MATES, "moves": ["Ke2", "Kh8", "Ra8#"]},
        {"fen": "8/8/8/8/8/8/8/K6k b - -", "moves": ["b1b2"]},
        {"moves": ["B1", "a1", "pass", "zz"]},
    ]


def test_a_model_with_no_policy_is_still_played(visit, server):
    names = server.get("/models/judge")["board"]["action_names"]
    page = visit(f"judge&side=0&moves={names[0]}+{names[4]}+{names[1]}")
    assert page.moves()[3] == names[2] and searches(server, "judge") == 0


@pytest.mark.parametrize(("query", "words"), [("conect4", 'no model "conect4"'), ("tensors", "describes no board")])
def test_another_model_never_opens_in_silence(browser, server, query, words):
    browser.get(f"http://127.0.0.1:{server.port}/?model={query}")
    wait_until(lambda: words in browser.find_element("id", "notice").text)
    assert browser.find_elements("css selector", ".cell") == []
    browser.find_element("css selector", "#model option[value=chess]").click()
    wait_until(lambda: len(browser.find_elements("css selector", ".piece")) == 32)


def test_a_bad_link_says_so(browser, server):
    browser.get(f"http://127.0.0.1:{server.port}/?model=connect4&moves=49")
    wait_until(lambda: "cannot be restored" in browser.find_element("id", "notice").text)
    assert len(browser.get_log("browser")) == 1


def test_the_client_streams(browser, server):
    seen, last, failure = run_module(
        browser,
        server,
        """
        const seen = [], request = { model: "connect4", moves: "44", time_ms: 400 };
        const last = await client.search(request, { onProgress: (reply) => seen.push(reply.visits) });
        const late = client.search({ ...request, timeout_ms: 20 }, { onProgress() {} });
        return [seen, last, await late.catch((error) => error.code)];""",
    )
    assert seen and max(seen) <= last["visits"] and "partial" not in last and failure == "timeout"
