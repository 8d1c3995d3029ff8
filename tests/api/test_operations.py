import json
import logging
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

from app.api import service
from app.api.logs import JsonLines
from app.config import Config
from app.main import create_app
from loadtest.server import Server
from tests.oracle import refusal

OPENAPI = Path(__file__).parents[2] / "docs" / "openapi.json"


def sample(server, metric, **labels):
    families = text_string_to_metric_families(server.http.get("/metrics").text)
    return sum(s.value for family in families for s in family.samples if s.name == metric and s.labels == labels)


def test_metrics_count_requests_and_rows(server, name):
    server.post("/fit", collection=name, vectors=[[1], [2], [3]])
    watched = [{"route": "/query", "status": "200"}, {"route": "/collections/{name}", "status": "404"}]
    before = [sample(server, "nearwise_request_seconds_count", **labels) for labels in watched]
    server.post("/query", collection=name, vector=[1])
    server.http.get("/collections/nowhere")
    assert [sample(server, "nearwise_request_seconds_count", **labels) - 1 for labels in watched] == before
    assert sample(server, "nearwise_collection_rows", collection=name) == 3


def test_while_it_compiles_it_is_alive_but_not_ready_and_requests_wait(tmp_path, monkeypatch):
    compiled = threading.Event()
    monkeypatch.setattr(service, "load_all_kernels", lambda: compiled.wait(60))
    with (
        TestClient(create_app(Config(data_dir=tmp_path)), base_url="http://127.0.0.1") as client,
        ThreadPoolExecutor() as other,
    ):
        waiting = other.submit(client.get, "/collections")
        assert client.get("/health").is_success
        refusal(reply := client.get("/ready"), 503, "starting")
        assert reply.headers["retry-after"] == "1"
        assert not waiting.done()
        compiled.set()
        assert waiting.result().json()["collections"] == []
        assert client.get("/ready").json() == {"status": "ready"}


def test_the_committed_openapi_file_is_true(server):
    assert json.loads(OPENAPI.read_text()) == server.get("/openapi.json"), "see CONTRIBUTING.md to write it again"


def test_every_openapi_example_runs(server):
    document = server.get("/openapi.json")
    calls = [(method, path, entry) for path, methods in document["paths"].items() for method, entry in methods.items()]
    job = server.post("/fit", collection="job", vectors=[[1]], replace=True, wait=False)["job"]
    for method, path, entry in [call for call in calls if call[0] != "delete"] + [
        call for call in calls[::-1] if call[0] == "delete"
    ]:
        parameters = entry.get("parameters", [])
        values = {each["name"]: each["schema"].get("examples", [job])[0] for each in parameters}
        content = entry.get("requestBody", {}).get("content", {})
        sent = {"params": {each["name"]: each["example"] for each in parameters if "example" in each}}
        if "application/json" in content:
            schema = content["application/json"]["schema"]["$ref"].rpartition("/")[2]
            (sent["json"],) = document["components"]["schemas"][schema]["examples"]
        elif content:
            sent["content"] = server.http.get(
                f"/collections/wine/{'backup' if 'restore' in path else 'export'}"
            ).content
        reply = server.http.request(method, path.format(**values), **sent)
        assert reply.is_success, (path, reply.text)
    assert "swagger" in server.http.get("/docs").text


def test_logs_are_json_with_request_ids_and_hold_no_key_or_vector(tmp_path, capfd):
    key, value = "key-7f3a9", 31415.926
    with Server.nearwise(tmp_path, "--log-requests", env={"NEARWISE_API_KEY": key}) as server:
        server.http.headers["authorization"] = f"Bearer {key}"
        replies = [
            server.http.post("/fit", json={"vectors": [[value]]}, headers={"x-request-id": "mine-1"}),
            server.http.post("/query", json={"vector": [value]}),
            server.http.post("/query", json={"vector": [value], "k": value}, headers={"x-request-id": "no spaces"}),
            server.http.get(f"/collections?key={key}", headers={"authorization": f"Bearer {key}!"}),
        ]
    text = capfd.readouterr().err
    assert key not in text
    assert str(value) not in text
    lines = {line.get("request_id"): line for line in map(json.loads, text.splitlines())}
    ids = [reply.headers["x-request-id"] for reply in replies]
    assert (ids[0], len(set(ids)), "no spaces" in ids) == ("mine-1", 4, False)
    assert [(lines[id]["path"], lines[id]["status"], lines[id].get("code")) for id in ids] == [
        ("/fit", 200, None),
        ("/query", 200, None),
        ("/query", 422, "invalid_value"),
        ("/collections", 401, "invalid_key"),
    ]


def test_a_logged_fault_has_its_stack_but_not_its_message():
    try:
        float("[0.25, 0.75]")
    except ValueError:
        record = logging.makeLogRecord({"msg": "failed", "levelname": "ERROR", "exc_info": sys.exc_info()})
    line = JsonLines().format(record)
    assert (json.loads(line)["error"], len(json.loads(line)["stack"]), "[0.25" in line) == ("ValueError", 1, False)
