import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from typer.testing import CliRunner

from app.cli.main import cli
from loadtest.server import NEARWISE, free_port

TABLE = "id;size;colour;label\n1;1,5;red;small\n2;2,5;red;small\n3;8,5;blue;\x1b[2Jbig\n4;9,5;blue;\x1b[2Jbig\n"


@pytest.fixture
def run(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("t.csv").write_text(TABLE)

    def run(*words, code=0):
        result = CliRunner().invoke(cli, words, env={"NEARWISE_URL": server.url}, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return json.loads(result.stdout) if "--json" in words else result.output

    return run


def test_from_a_file_to_answers_and_back(run, name):
    assert re.search(r"colour +category", run("import", name, "t.csv", "--model", "gaussian_nb"))
    assert run("query", name, "--id", "1", "-k", "1", "--json")["results"][0]["ids"] == [2]
    assert run("query", name, "t.csv", "-k", "1", "--json")["results"][3]["distances"] == [0]
    assert run("query", name, "--vector", "9,1,0", "--filter", '{"size": {"$lt": 2}}', "--json")["results"][0][
        "ids"
    ] == [1]
    assert run("classify", name, "--record", "Size=2", "--record", "colour=red", "--json")["labels"] == ["small"]
    shown = run("classify", name, "t.csv")
    assert ("\x1b" in shown, r"\x1b[2Jbig" in shown) == (False, True)
    assert "skewness" in run("diagnose", name)
    assert run("fit", name, '{"scale": "minmax"}', "--json")["scale"] == "minmax"
    run("backup", name, "saved")
    run("export", name, "out.jsonl")
    assert json.loads(Path("out.jsonl").read_text().splitlines()[0]) == {
        "id": 1,
        "size": 1.5,
        "colour": "red",
        "label": "small",
    }
    run("drop", name)
    assert run("restore", name, "saved", "--json")["count"] == 4
    assert name in run("collections")


def test_exit_codes(run, name):
    assert run("query", name, "--vector", "1", "--json", code=3)["error"]["code"] == "collection_not_found"
    assert "nearwise serve" in run("collections", "--url", f"127.0.0.1:{free_port()}", code=4)
    run("import", name, "missing.csv", code=2)
    run("import", name, "t.csv")
    run("query", name, code=2)
    assert "did you mean 'size'" in run("classify", name, "--record", "sise=1", code=1)
    assert "--force" in run("export", name, "t.csv", code=1)
    assert Path("t.csv").read_text() == TABLE


def test_help_loads_nothing_heavy():
    code = "import sys, app.cli.main; print({'numpy', 'httpx', 'pydantic', 'rich', 'fastapi'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_all_that_the_demo_suggests_works(tmp_path):
    env = os.environ | {
        "PATH": f"{Path(NEARWISE).parent}:{os.environ['PATH']}",
        "TMPDIR": tempfile.mkdtemp(dir=tmp_path),
    }
    with subprocess.Popen(
        [NEARWISE, "demo", "--port", str(free_port())], stdout=subprocess.PIPE, text=True, env=env
    ) as demo:
        try:
            lines = iter(demo.stdout.readline, "Ctrl-C stops the server and deletes its data.\n")
            script = "".join(line for line in iter(lines.__next__, "") if line.startswith("  "))
            printed = subprocess.check_output(["bash", "-ec", script], cwd=tmp_path, env=env, text=True)
        finally:
            demo.terminate()
    assert all(words in printed for words in ("178 rows", "cultivar B", '"labels":[7,7,7]'))
    assert not list(Path(env["TMPDIR"]).iterdir())
