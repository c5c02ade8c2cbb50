import os
import secrets
import threading
import time
from contextlib import ExitStack, contextmanager

import httpx
import numpy as np
import pandas as pd
import pytest
from sqlalchemy import create_engine, make_url

import structsearch
from structsearch.service.server import Server
from structsearch.service.settings import ServiceSettings

SMALL_SEARCH_OPTIONS = {"trials": 3, "strategy": "large-sample", "holdout": 0.2, "jobs": 1}
WAIT_TIMEOUT_SECONDS, POLL_INTERVAL_SECONDS = 180, 0.4
# "PROXY:SERVICE" pairs of loopback ports that a running reverse proxy forwards; .ci/run sets them.
FREE_PORT_PAIRS = os.environ.get("STRUCTSEARCH_TEST_PROXY_PORTS", "").split()


class ServiceClient(httpx.Client):
    """An authenticated client of a real server on the loopback address."""

    def __init__(self, page_url):
        self.page_url, self.token = page_url, httpx.URL(page_url).params["token"]
        base_url = httpx.URL(page_url).copy_with(query=None)
        super().__init__(
            base_url=base_url, headers={"authorization": f"Bearer {self.token}"}, timeout=120, trust_env=False
        )

    def start_study(self, frame, file_name="table.csv", **fields):
        table = (file_name, frame.to_csv(index=False).encode())
        return self.post("studies", data={"target": "y", **SMALL_SEARCH_OPTIONS, **fields}, files={"file": table})

    def get_summary(self, name):
        return self.get(f"studies/{name}").raise_for_status().json()

    def wait_until(self, name, predicate):
        deadline = time.monotonic() + WAIT_TIMEOUT_SECONDS
        while not predicate(summary := self.get_summary(name)):
            assert time.monotonic() < deadline, summary
            time.sleep(POLL_INTERVAL_SECONDS)
        return summary

    def wait_for_end(self, name):
        return self.wait_until(name, lambda summary: summary["state"] != "running")


@contextmanager
def reserve_ports():
    """Yield the port that clients use and the port of the service; None and 0 when there is no proxy."""
    if not os.environ.get("STRUCTSEARCH_TEST_PROXY_PORTS"):
        yield None, 0
        return
    pair = FREE_PORT_PAIRS.pop()
    try:
        yield tuple(map(int, pair.split(":")))
    finally:
        FREE_PORT_PAIRS.append(pair)


@contextmanager
def _run_service(storage, **settings):
    with reserve_ports() as (proxy_port, service_port):
        server = Server(str(storage), ServiceSettings(port=service_port, jobs=1, **settings))
        thread = threading.Thread(target=server.serve_forever, daemon=True)
        thread.start()
        try:
            with ServiceClient(str(httpx.URL(server.page_url).copy_with(port=proxy_port or server.port))) as client:
                client.service_port = server.port
                client.get("/").raise_for_status()
                yield client
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="session")
def create_storage(tmp_path_factory):
    """Returns a function that creates a SQLite path, or a database on STRUCTSEARCH_TEST_SERVICE_DATABASE."""
    if not (server_url := os.environ.get("STRUCTSEARCH_TEST_SERVICE_DATABASE")):
        yield lambda: str(tmp_path_factory.mktemp("service") / "studies.db")
        return
    url = make_url(server_url)
    engine = create_engine(url.set(drivername="postgresql+psycopg"), isolation_level="AUTOCOMMIT")
    with engine.connect() as connection, ExitStack() as cleanup:

        def create_database():
            name = f"structsearch_{secrets.token_hex(4)}"
            connection.exec_driver_sql(f"CREATE DATABASE {name}")
            cleanup.callback(connection.exec_driver_sql, f"DROP DATABASE {name} WITH (FORCE)")
            return url.set(database=name).render_as_string(hide_password=False)

        yield create_database
    engine.dispose()


@pytest.fixture(scope="session")
def run_service():
    return _run_service


@pytest.fixture(scope="session")
def client_class():
    return ServiceClient


@pytest.fixture(scope="session")
def small_search_options():
    return SMALL_SEARCH_OPTIONS


@pytest.fixture(scope="session")
def frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"a": rng.uniform(0, 4, 80).round(2), "b": rng.normal(size=80).round(2)})
    frame["kind"] = rng.choice(["砂", "clay"], 80)
    frame["y"] = (np.sin(frame.a) + frame.b + (frame.kind == "clay") + rng.normal(0, 0.05, 80)).round(3)
    return frame


@pytest.fixture(scope="session")
def series(frame):
    dates = pd.date_range("2020-01-01", periods=len(frame)).strftime("%Y-%m-%d")
    return frame.drop(columns="kind").assign(date=dates, y=frame.y.where(frame.index < 76))


@pytest.fixture(scope="session")
def storage(create_storage, frame, series):
    """Finished studies that were created outside the service."""
    path = create_storage()
    structsearch.search(frame, target="y", study="numbers", storage=path, **SMALL_SEARCH_OPTIONS)
    structsearch.search(frame, target="kind", study="classes", storage=path, **SMALL_SEARCH_OPTIONS)
    structsearch.search(series, target="y", time_column="date", study="series", storage=path, trials=2, jobs=1)
    return path


@pytest.fixture(scope="session")
def client(storage):
    with _run_service(storage, max_upload=0.1, allow_host="proxy.example") as client:
        yield client
