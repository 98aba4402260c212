import shutil

import harness
import networks
import pytest
import stand_in
from selenium import webdriver


def pytest_addoption(parser):
    parser.addoption("--sanitizer", choices=["asan", "tsan"], help="test that build instead of the release one")


def pytest_configure(config):
    if sanitizer := config.getoption("--sanitizer"):
        harness.BINARY = harness.ROOT / f"build-{sanitizer}/boardeval"


def pytest_collection_modifyitems(config, items):
    sanitizer = config.getoption("--sanitizer")

    def applies(item):
        if sanitizer and (item.get_closest_marker("release_only") or item.get_closest_marker("slow")):
            return False
        return sanitizer != "tsan" or item.get_closest_marker("threads")

    config.hook.pytest_deselected(items=[item for item in items if not applies(item)])
    items[:] = filter(applies, items)
    # The longest test by far goes first, or the other workers would end up waiting for it.
    items.sort(key=lambda item: item.name != "test_node_tests")


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """A Connect Four tower called "small"."""
    return harness.small_tower().save(tmp_path_factory.mktemp("models") / "small.onnx")


@pytest.fixture(scope="session")
def slow(tmp_path_factory):
    """A tower that takes a noticeable time for a batch on the reference backend."""
    shape = networks.TowerShape((3, 6, 7), actions=7, depth=2, width=48)
    return networks.tower(shape).save(tmp_path_factory.mktemp("models") / "slow.onnx")


@pytest.fixture(scope="session")
def shared_nets():
    folder = harness.ROOT.parent / "shared/nets"
    if not folder.is_dir():
        pytest.skip("the published networks in ../shared/nets are absent")
    return folder


@pytest.fixture
def gpu(tmp_path):
    if not harness.has_stand_in():
        pytest.skip("the GPU backends were not built, since there is no nvcc")
    return stand_in.Gpu(tmp_path / "gpu")


@pytest.fixture
def libraries(gpu):
    if not harness.has_stand_in("libcudnn.so.9"):
        pytest.skip("the build found no headers of cuBLAS and cuDNN")


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in (
        "--headless",
        "--no-sandbox",
        "--disable-dev-shm-usage",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver
