import subprocess
import sys

from loadtest.server import NEARWISE, Server


def fails(*flags):
    result = subprocess.run([NEARWISE, "serve", *flags], capture_output=True, text=True, timeout=60, check=False)
    assert result.returncode != 0
    assert "Traceback" not in result.stderr
    return result.stderr


def test_plain_uvicorn_serves_the_app_with_settings_from_the_environment(tmp_path):
    with Server([sys.executable, "-m", "uvicorn", "app.main:app"], {"NEARWISE_DATA_DIR": str(tmp_path)}) as server:
        server.post("/fit", vectors=[[1]])
        assert list(tmp_path.glob("collections/default.*"))
        assert "another server is using" in fails("--data-dir", tmp_path)


def test_a_bad_option_is_named(tmp_path):
    assert "--max-body" in fails("--data-dir", tmp_path, "--max-body", "plenty")
    assert "--threads" in fails("--data-dir", tmp_path, "--threads", "0")


def test_it_will_not_listen_beyond_loopback_without_a_key(tmp_path):
    assert "--api-key" in fails("--data-dir", tmp_path, "--host", "0.0.0.0")
    assert "different --api-key" in fails("--data-dir", tmp_path, "--read-key", "only")
    assert "not empty" in fails("--data-dir", tmp_path, "--api-key", "")
