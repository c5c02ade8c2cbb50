"""The time that the service takes to predict one row, alone and while a search runs.

    python studies/benchmarks/service.py [--seconds 5] [--pick best]

The clients speak HTTP over plain streams, because a client library costs more than the service's response does.
"""

import argparse
import asyncio
import json
import math
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import psutil

TABLE_PATH, TARGET = Path(__file__).parents[2] / "data" / "concrete.csv", "compressive_strength"
LOADS = [  # label, client count, and mean delay between a client's requests in seconds
    ("1 client", 1, 0.0),
    ("1 client, twice a second", 1, 0.5),
    ("50 clients, 10 a second each", 50, 0.1),
    ("50 clients, no pause", 50, 0.0),
]


@contextmanager
def start_service(storage: Path | None = None) -> Iterator[tuple[httpx.Client, psutil.Process]]:
    with tempfile.TemporaryDirectory() as directory:
        database = str(storage or Path(directory, "studies.db"))
        command = [sys.executable, "-m", "structsearch", "serve", "--port", "0", "--storage", database]
        with psutil.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                page_url = httpx.URL(process.stdout.readline().strip())
                headers = {"authorization": f"Bearer {page_url.params['token']}"}
                with httpx.Client(base_url=page_url.copy_with(query=None), headers=headers, timeout=60) as client:
                    yield client, process
            finally:
                process.terminate()


def start_study(client: httpx.Client, name: str, **options: str) -> None:
    fields = {"target": TARGET, "study": name, **options}
    client.post("studies", data=fields, files={"file": (TABLE_PATH.name, TABLE_PATH.read_bytes())}).raise_for_status()


def wait_for_state(client: httpx.Client, name: str, state: str, poll_interval_seconds: float = 0.5) -> dict:
    while (
        not (summary := client.get(f"studies/{name}").json())["trials"]
        or summary["queued"]
        or summary["state"] != state
    ):
        if summary["state"] == "failed":
            raise RuntimeError(summary["error"])
        time.sleep(poll_interval_seconds)
    return summary


def build_requests(client: httpx.Client, pick: str) -> list[tuple[bytes, float]]:
    """Return a request for each of the table's rows, with its expected prediction from one batch request."""
    rows = pd.read_csv(TABLE_PATH).drop(columns=TARGET).to_dict("records")
    expected = client.post("studies/model/predict", json={"rows": rows, "pick": pick}).json()["rows"]
    head = (
        f"POST /studies/model/predict HTTP/1.1\r\nHost: localhost\r\nAuthorization: {client.headers['authorization']}"
    )
    bodies = (json.dumps({"rows": [row], "pick": pick}) for row in rows)
    requests = (
        f"{head}\r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}" for body in bodies
    )
    return [(request.encode(), row[f"{TARGET}_predicted"]) for request, row in zip(requests, expected, strict=True)]


async def run_client(
    url: httpx.URL, requests: list[tuple[bytes, float]], delay_seconds: float, deadline: float
) -> list[tuple[float, bool]]:
    """Send one client's requests. Return the seconds that each took, and whether its prediction was correct."""
    reader, writer = await asyncio.open_connection(url.host, url.port)
    results = []
    while time.perf_counter() < deadline:
        if delay_seconds:
            await asyncio.sleep(delay_seconds * random.uniform(0.5, 1.5))
        request, expected = random.choice(requests)
        start_time = time.perf_counter()
        writer.write(request)
        head = await reader.readuntil(b"\r\n\r\n")
        body = await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
        seconds = time.perf_counter() - start_time
        predicted = json.loads(body)["rows"][0][f"{TARGET}_predicted"] if head.split()[1] == b"200" else math.nan
        results.append((seconds, math.isclose(predicted, expected, rel_tol=1e-9)))
    writer.close()
    return results


async def run_load(
    url: httpx.URL, requests: list, client_count: int, delay_seconds: float, seconds: float
) -> np.ndarray:
    deadline = time.perf_counter() + seconds
    return np.concatenate(
        await asyncio.gather(*(run_client(url, requests, delay_seconds, deadline) for _ in range(client_count)))
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=float, default=5.0, help="of each load")
    parser.add_argument("--pick", default="best")
    arguments = parser.parse_args()
    with start_service() as (client, _):
        start_study(client, "model", trials="40")
        model = wait_for_state(client, "model", "finished")[arguments.pick]
        requests = build_requests(client, arguments.pick)
        print(f"{model['structure']}, {model['weights']:,} weights\n")
        print("| load | search | requests a second | median, ms | 99%, ms | errors |")
        print("| --- " * 6 + "|")
        for search_state in ("none", "running"):
            if search_state == "running":
                start_study(client, "busy", time_limit="1h")
                wait_for_state(client, "busy", "running")
            for label, client_count, delay_seconds in LOADS:
                times, is_correct = asyncio.run(
                    run_load(client.base_url, requests, client_count, delay_seconds, arguments.seconds)
                ).T
                median, percentile_99 = 1000 * np.percentile(times, [50, 99])
                statistics = f"{len(times) / arguments.seconds:,.0f} | {median:.2f} | {percentile_99:.1f}"
                print(f"| {label} | {search_state} | {statistics} | {int((is_correct == 0).sum())} |", flush=True)
        assert client.get("studies/busy").json()["state"] == "running"


if __name__ == "__main__":
    main()
