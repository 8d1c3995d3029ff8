import pytest
from fastapi.testclient import TestClient

from app.api.gate import PUBLIC
from app.config import Config
from app.main import create_app
from loadtest.server import Server
from tests.oracle import refusal

READS = {
    "/query",
    "/classify",
    "/regress",
    "/evaluate",
    *(f"/diagnostics{each}" for each in ("", "/hubness", "/concentration", "/map")),
    "/collections/{name}/rows/get",
}


def test_every_route_asks_for_the_right_key(tmp_path):
    with Server.nearwise(tmp_path, env={"NEARWISE_API_KEY": "write-key", "NEARWISE_READ_KEY": "read-key"}) as server:
        routes = [
            (method, path) for path, methods in server.get("/openapi.json")["paths"].items() for method in methods
        ]
        for method, path in routes:
            url, reading = path.format(name="x", id="x", alias="x", model="x"), method == "get" or path in READS
            for key, refused in [
                (None, 401),
                ("", 401),
                ("write-ke", 401),
                ("read-key", None if reading else 403),
                ("write-key", None),
            ]:
                headers = {} if key is None else {"authorization": f"Bearer {key}".strip()}
                reply = server.http.request(method, url, headers=headers, content="{}")
                status = reply.status_code if reply.status_code in (401, 403) else None
                assert status == (None if path in PUBLIC else refused), (method, path, key)
                assert (status == 401) == ("www-authenticate" in reply.headers)


@pytest.mark.parametrize("path", ["/fit", "/query"])
@pytest.mark.parametrize(
    ("headers", "code"),
    [
        ({"origin": "https://elsewhere.example", "content-type": "text/plain"}, "foreign_origin"),
        ({"origin": "null"}, "foreign_origin"),
        ({"origin": "http://127.0.0.1:1"}, "foreign_origin"),
        ({"sec-fetch-site": "cross-site"}, "foreign_origin"),
        ({"host": "rebound.example:8000", "origin": "http://rebound.example:8000"}, "foreign_host"),
        ({"host": "127.0.0.1.rebound.example"}, "foreign_host"),
    ],
)
def test_a_keyless_server_refuses_other_origins(server, name, path, headers, code):
    refusal(server.http.post(path, json={"collection": name, "vectors": [[1]]}, headers=headers), 403, code)
    refusal(server.http.get(f"/collections/{name}"), 404, "collection_not_found")


def test_a_keyless_server_answers_its_own_pages_and_local_names(server):
    for headers in (
        {"origin": server.url, "sec-fetch-site": "same-origin"},
        {"host": "nearwise:8000"},
        {"host": "[::1]:8000"},
    ):
        assert server.http.get("/collections", headers=headers).is_success


@pytest.mark.parametrize(("allowed", "status"), [(False, 403), (True, 200)])
def test_under_any_asgi_server_a_keyless_app_answers_only_on_loopback(tmp_path, allowed, status):
    """The test client calls the app in process, so the address is only a claim."""
    app = create_app(Config(data_dir=tmp_path, allow_keyless=allowed))
    with TestClient(app, base_url="http://192.0.2.1") as client:
        assert client.get("/collections").status_code == status
