"""The README's example prints what the README says. CI also points INSTALLED_COMMAND at the built wheel."""

import os
import re
import subprocess
import sys
from pathlib import Path

from loadtest.server import NEARWISE, Server


def test_the_example(tmp_path, monkeypatch):
    readme = (Path(__file__).parents[1] / "README.md").read_text()
    code, printed = re.search(r"<<'EOF'\n(.*?)EOF\n```\s+```text\n(.*?)```", readme, re.DOTALL).groups()
    monkeypatch.chdir(tmp_path)
    with Server([os.environ.get("INSTALLED_COMMAND", NEARWISE), "serve", "--data-dir", "data"]) as server:
        code = code.replace("http://127.0.0.1:8000", server.url)
        assert subprocess.check_output([sys.executable, "-c", code], text=True) == printed
