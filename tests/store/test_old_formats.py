"""Data directories and backups that earlier versions wrote, each beside the replies that its version gave."""

import json
import tarfile
from pathlib import Path

import pytest

from loadtest.server import Server

FIXTURES = sorted((Path(__file__).parents[1] / "fixtures").glob("format-*.tar.xz"))


def holds(found, expected):
    """Later versions may add fields."""
    if isinstance(expected, dict):
        return all(holds(found[key], value) for key, value in expected.items())
    if isinstance(expected, list):
        return len(found) == len(expected) and all(map(holds, found, expected))
    return found == (pytest.approx(expected, abs=1e-9) if isinstance(expected, float) else expected)


@pytest.mark.parametrize("archive", FIXTURES, ids=lambda path: path.name)
def test_it_opens_whole(archive, tmp_path):
    with tarfile.open(archive) as files:
        files.extractall(tmp_path, filter="data")
    with Server.nearwise(tmp_path / "data") as server:
        server.http.post(
            "/collections/restored/restore", content=(tmp_path / "backup.nearwise").read_bytes()
        ).raise_for_status()
        for method, path, body, expected in json.loads((tmp_path / "replies.json").read_text()):
            assert holds(server.call(method, path, body), expected), path
