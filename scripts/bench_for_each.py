#!/usr/bin/env python3
"""Measures `for_each` against a model that answers at once. docs/for-each.md has the figures.

Usage: scripts/bench_for_each.py [BINARY]

Each batch is killed halfway and resumed. The lead runs a command first, so that a sandbox is there, as in most jobs.
"""

from __future__ import annotations

import json
import os
import re
import subprocess
import tempfile
import threading
import time
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from bench import BINARY, megabytes

Json = dict[str, Any]
SIZES = [500, 5000]
SCHEMA: Json = {"type": "object", "properties": {"amount": {"type": "number"}}, "required": ["amount"]}


class Model(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, source: Json) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.calls = [("bash", {"command": "true"}), ("for_each", {"prompt": "Find it.", "schema": SCHEMA} | source)]
        self.asked: list[tuple[float, int]] = []
        self.summary = ""

    def handle_error(self, request: object, client_address: object) -> None:
        """The kill breaks connections."""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Model

    def do_GET(self) -> None:
        self.wfile.write(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        delta: Json = {"content": "The table is written."}
        if item := re.search(rb"Contract no\. (\d+)", body) if b"<item name=" in body else None:
            self.server.asked.append((time.perf_counter(), int(item[1])))
            delta = {"content": json.dumps({"amount": int(item[1])})}
        else:
            results = [it["content"] for it in json.loads(body)["messages"] if it["role"] == "tool"]
            if len(results) < len(self.server.calls):
                name, arguments = self.server.calls[len(results)]
                call = {"name": name, "arguments": json.dumps(arguments)}
                delta = {"tool_calls": [{"index": 0, "id": f"call{len(results)}", "function": call}]}
            else:
                self.server.summary = results[-1]
        frame = {"choices": [{"index": 0, "delta": delta, "finish_reason": "stop"}]}
        events = f"data: {json.dumps(frame)}\n\ndata: [DONE]\n\n".encode()
        head = f"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nContent-Length: {len(events)}\r\n\r\n"
        self.wfile.write(head.encode() + events)


def put_items(folder: Path, kind: str, count: int) -> Json:
    """Writes the items, and returns the arguments that name them."""
    folder.mkdir()
    if kind == "rows":
        (folder / "all.csv").write_text("id,text\n" + "".join(f"{n},Contract no. {n}\n" for n in range(count)))
        return {"table": f"uploads/{folder.name}/all.csv"}
    for n in range(count):
        (folder / f"{n:05}.txt").write_text(f"Contract no. {n}\n" + "The parties agree as follows.\n" * 100)
    return {"glob": f"uploads/{folder.name}/*.txt"}


def measure(kind: str, count: int, folder: Path) -> dict[str, float]:
    model = Model(put_items(folder / "items", kind, count))
    threading.Thread(target=model.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{model.server_port}/v1"
    entry = {"name": "main", "model": "scripted", "base_url": url, "context_window": 128_000, "lean": False}
    (folder / "bench.json").write_text(json.dumps({"models": [entry], "memory": {"enabled": False}}))
    environment = os.environ | {"CHITAL_HOME": str(folder / "home"), "CHITAL_REVIEW": "off"}

    def start(*arguments: str) -> subprocess.Popen[bytes]:
        command = [str(BINARY), *arguments, "--config", "bench.json"]
        quiet = subprocess.DEVNULL
        return subprocess.Popen(command, cwd=folder, env=environment, stdin=quiet, stdout=quiet, stderr=quiet)

    first = start("run", "List the amounts.", "--thread", "t", "--file", "items")
    while len(model.asked) < count // 2:
        assert first.poll() is None, f"the run ended early: {model.summary}"
        time.sleep(0.005)
    first.kill()
    first.wait()
    time.sleep(0.5)
    before, resumed_at = len(model.asked), time.perf_counter()
    _, status, usage = os.wait4(start("resume", "t").pid, 0)
    model.shutdown()
    assert status == 0, model.summary

    [table] = folder.glob("home/threads/t.*/user-data/outputs/results.csv")
    assert [int(row.rsplit(",", 1)[1]) for row in table.read_text().splitlines()[1:]] == list(range(count))
    halves = [model.asked[:before], model.asked[before:]]
    first_half, second_half = (1000 * (half[-1][0] - half[0][0]) / len(half) for half in halves)
    return {
        "ms an item, first half": first_half,
        "ms an item, second half": second_half,
        "ms of processor time an item, after the kill": 1000 * (usage.ru_utime + usage.ru_stime) / len(halves[1]),
        "s from resume to the next item": halves[1][0][0] - resumed_at,
        "items asked twice": sum(times - 1 for times in Counter(number for _, number in model.asked).values()),
        "bytes for the lead": len(model.summary.encode()),
        "MB of memory": usage.ru_maxrss / 1000,
        "MB in the home": megabytes(folder / "home"),
    }


def main() -> None:
    for kind in ["rows", "files"]:
        for count in SIZES:
            with tempfile.TemporaryDirectory() as folder:
                figures = measure(kind, count, Path(folder))
            print(f"{count} {kind}: " + ", ".join(f"{value:.4g} {name}" for name, value in figures.items()), flush=True)


if __name__ == "__main__":
    main()
