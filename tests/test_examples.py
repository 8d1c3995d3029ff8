import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

PRINTED = {
    "semantic_search": r"\A0\.\d+  Refunds",
    "fraud_records": r"(?s)'merchant': 'metadata'.*: 0\.[89]\d, against.*verdict: fraud",
    "spam_counts": r"spam: Claim.*\nham: See",
}


@pytest.mark.parametrize("example", PRINTED)
def test_it_runs(server, example):
    command = [sys.executable, Path(__file__).parents[1] / "examples" / f"{example}.py"]
    result = subprocess.run(command, env=os.environ | {"NEARWISE_URL": server.url}, capture_output=True, text=True)
    if result.returncode and "in hf_hub_download" in result.stderr:
        pytest.skip("the embedding model cannot be downloaded")
    assert re.search(PRINTED[example], result.stdout), result.stdout + result.stderr
