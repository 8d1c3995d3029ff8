"""The README's commands print what the README says. CI also points INSTALLED_COMMAND at the built wheel."""

import os
import re
import subprocess
from pathlib import Path

from loadtest.server import NEARWISE, Server


def test_the_commands(tmp_path, monkeypatch):
    readme = (Path(__file__).parents[1] / "README.md").read_text()
    examples = re.findall(r"```sh\n([^`]*)```\n```text\n([^`]*)```", readme)
    command = Path(os.environ.get("INSTALLED_COMMAND", NEARWISE))
    monkeypatch.chdir(tmp_path)
    with Server([command, "serve", "--data-dir", "data"]) as server:
        env = os.environ | {"PATH": f"{command.parent}:{os.environ['PATH']}", "NEARWISE_URL": server.url}
        scripts = [script.replace("127.0.0.1:8000", server.url) for script, _ in examples]
        printed = [subprocess.check_output(["bash", "-ec", script], env=env, text=True) for script in scripts]
    assert len(printed) == 2
    assert printed == [expected for _, expected in examples]
