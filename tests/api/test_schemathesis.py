"""Requests generated from the OpenAPI file, sound and unsound, never give a 5xx or a reply of another shape."""

import subprocess
import sys

from loadtest.server import Server


def test_generated_requests(tmp_path):
    checks = "not_a_server_error,response_schema_conformance,content_type_conformance"
    (tmp_path / "schemathesis.toml").write_text(
        '[[operations]]\ninclude-path-regex = "rows|backup"\nparameters = { name = "default" }\n'
    )
    with Server.nearwise(tmp_path / "data") as server:
        server.post("/fit", vectors=[[1, 2], [3, 4]], labels=["a", "b"], metadata=[{"x": 1}, {"x": [2]}])
        options = ["--checks", checks, "--max-examples", "40", "--seed", "1", "--phases", "examples,coverage,fuzzing"]
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json", *options]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
        assert result.returncode == 0, result.stdout[-6000:] + result.stderr[-2000:]
        assert "generated" in result.stdout
        assert server.get("/ready")
