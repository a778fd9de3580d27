import json
from pathlib import Path

import pytest


@pytest.fixture
def shared():
    directory = Path(__file__).resolve().parents[3] / "shared"
    if not directory.is_dir():
        pytest.skip("needs the measurements in ../shared")
    return directory


@pytest.fixture
def read_layers(tmp_path):
    """A network's layers, as its file lists them."""

    def read(network):
        network.save(tmp_path / "network.json")
        return json.loads((tmp_path / "network.json").read_text())["layers"]

    return read
