import json
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from derive import DeriveError
from derive.web import actions
from derive.web.server import MAX_BODY_BYTES, open_listener
from derive.web.workers import WorkerPool

QUICK = actions.Request("derive", "x'*A*x", "x")
SLOW = actions.Request("files", " + ".join(f"norm(tanh(A{k}*w) - b{k})^2" for k in range(100)), "w")


def post_body(server_url, body, **headers):
    data = body if isinstance(body, bytes) else json.dumps(body).encode()
    try:
        with build_opener(ProxyHandler({})).open(Request(f"{server_url}api", data, headers)) as got:
            return got.status, json.load(got)
    except HTTPError as error:
        return error.code, json.load(error)


@pytest.mark.parametrize(
    ("body", "headers", "status"),
    [
        (QUICK._asdict(), {}, 200),
        (QUICK._asdict(), {"Host": "other.invalid"}, 403),
        (QUICK._asdict(), {"Origin": "http://other.invalid"}, 403),
        (QUICK._asdict(), {"Origin": "null"}, 403),
        ({"action": "derive", "formula": "x" * MAX_BODY_BYTES}, {}, 413),
        ({"action": "verify"}, {}, 400),
        ({"action": "derive", "formula": ["x"]}, {}, 400),
        (b"[1", {}, 400),
    ],
)
def test_requests_are_validated(server_url, body, headers, status):
    assert post_body(server_url, body, **headers)[0] == status


def test_text_is_neither_run_nor_opened_as_a_path(server_url, tmp_path):
    marker, stored = tmp_path / "marker", tmp_path / "stored.loss"
    stored.write_text("minimize over x: x'*x")
    for formula, wrt in (f"open({str(marker)!r}, 'w')", "x"), (str(stored), ""):
        assert (
            "error" in post_body(server_url, {"action": "code", "formula": formula, "wrt": wrt})[1]
        )
    assert not marker.exists()


def test_a_port_in_use_is_a_clear_error():
    with socket.create_server(("127.0.0.1", 0)) as used, pytest.raises(DeriveError, match="--port"):
        open_listener(used.getsockname()[1])


@pytest.fixture
def pool():
    pool = WorkerPool()
    yield pool
    pool.stop_workers()


@pytest.mark.parametrize(
    ("limit", "value", "message"), [("timeout", 0.05, "0.05 s"), ("memory_bytes", 2**20, "1 MB")]
)
def test_a_limit_stops_one_request_only(pool, monkeypatch, limit, value, message):
    with monkeypatch.context() as patch:
        patch.setattr(pool, limit, value)
        assert message in pool.run_request("a", SLOW)["error"]
    assert "html" in pool.run_request("a", QUICK)


def test_a_slow_request_blocks_no_other_and_a_newer_one_cancels_it(pool):
    with ThreadPoolExecutor() as executor:
        slow = executor.submit(pool.run_request, "a", SLOW)
        while "a" not in pool._cancellations:
            time.sleep(0.01)
        assert "html" in pool.run_request("b", QUICK)
        assert not slow.done()
        assert "html" in pool.run_request("a", QUICK)
        assert slow.result()["cancelled"]
