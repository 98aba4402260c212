import shutil

import fresh_roots
import networks
import pytest


@pytest.fixture(scope="session")
def towers(tmp_path_factory):
    return {path.stem: path for path in networks.write_standard_towers(tmp_path_factory.mktemp("towers"))}


@pytest.fixture(scope="session")
def debian(tmp_path_factory):
    root = tmp_path_factory.mktemp("debian")
    fresh_roots.bootstrap(root)
    yield root
    shutil.rmtree(root)


@pytest.fixture
def fresh(debian, tmp_path):
    """Makes a copy of the fresh system, by name."""

    def make(name):
        fresh_roots.passes("cp", "-a", debian, tmp_path / name)
        return tmp_path / name

    yield make
    shutil.rmtree(tmp_path)
