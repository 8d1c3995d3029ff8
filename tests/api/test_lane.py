"""HTTP's corners, on raw sockets, where requests pass between our lane and Uvicorn's own path."""

import json
import re
import socket

import numpy as np
import pytest

from loadtest.server import Server, packed


def query(value, headers="", version="1.1", **fields):
    body = json.dumps({"collection": "lane", "vector": [value], "k": 1} | fields)
    return (
        f"POST /query HTTP/{version}\r\nhost: localhost\r\n{headers}content-length: {len(body)}\r\n\r\n{body}".encode()
    )


def exchange(server, *pieces):
    """Everything that the server sends until it closes the connection."""
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for piece in pieces:
            connection.sendall(piece)
        return connection.makefile("rb").read().decode()


def ids(text):
    return [int(found) for found in re.findall(r'"ids":\[(\d+)', text)]


LAST = query(9, "connection: close\r\n")


@pytest.fixture(scope="module", autouse=True)
def _collection(server):
    server.post("/fit", collection="lane", vectors=[[i] for i in range(10)], replace=True)


def test_pipelined_requests_are_answered_in_order(server):
    health = b"GET /health HTTP/1.1\r\nhost: localhost\r\n\r\n"
    text = exchange(server, query(1) + query(2) + health + query(3, k=0) + query(4) + LAST)
    assert re.findall(r"HTTP/1.1 (\d+)", text) == ["200", "200", "200", "422", "200", "200"]
    assert ids(text) == [1, 2, 4, 9]


def test_a_request_that_comes_a_byte_at_a_time(server):
    assert ids(exchange(server, *(bytes([byte]) for byte in query(5) + LAST))) == [5, 9]


def test_http_1_0_and_expect(server):
    assert ids(exchange(server, query(6, version="1.0"))) == [6]
    assert ids(exchange(server, query(7, "expect: 100-continue\r\n"), LAST)) == [7, 9]


def test_a_client_that_leaves_harms_nobody(server):
    for sent in (query(1), query(1)[:-5]):
        with socket.create_connection(("127.0.0.1", server.port)) as connection:
            connection.sendall(sent)
    assert ids(exchange(server, query(2), LAST)) == [2, 9]


def test_sigterm_lets_a_request_in_flight_finish(tmp_path):
    with Server.nearwise(tmp_path) as server:
        server.post("/fit", collection="lane", vectors=[[0], [1]])
        sent = query(0, vector=None, vectors=packed(np.ones((1000, 1), np.float32)))
        with socket.create_connection(("127.0.0.1", server.port), timeout=60) as connection:
            connection.sendall(sent[:-5])
            server.get("/health")
            with socket.create_connection(("127.0.0.1", server.port), timeout=60) as idle:
                server.get("/health")
                server.process.terminate()
                assert idle.recv(1) == b"", "the shutdown has begun"
            connection.sendall(sent[-5:])
            text = connection.makefile("rb").read().decode()
        assert ids(text) == [1] * 1000
        assert "connection: close" in text
