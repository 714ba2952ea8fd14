#!/usr/bin/env python3
"""Measures how long one user's steps wait while a server deletes 1 GB of another's history.

Usage: scripts/bench_deletion.py [BINARY]

docs/performance.md has the figures.
"""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import time
import urllib.request
from pathlib import Path

from bench import BINARY, Call, Figures, megabytes, report, run, scratch

VERSIONS, VERSION_BYTES = 10, 100_000_000
OWNER, OTHER = "owner@example.com", "other@example.com"
WARM_UP_STEPS = 100


def job(step: int) -> Call | None:
    """The owner's run, which ends with an answer, and then the other user's, which never ends."""
    if step < VERSIONS:
        return "bash", {"command": f"head -c {VERSION_BYTES} /dev/urandom > data # {step}"}
    time.sleep(0.01)
    return ("write_file", {"path": "note.txt", "content": str(step)}) if step > VERSIONS else None


def ask(url: str, key: str, route: str, body: object = None) -> None:
    method, path = route.split()
    headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
    urllib.request.urlopen(urllib.request.Request(url + path, json.dumps(body).encode(), headers, method=method)).close()


def make_key(user: str, env: dict[str, str]) -> str:
    subprocess.run([BINARY, "user", "add", user], env=env, check=True, capture_output=True)
    return subprocess.check_output([BINARY, "key", "create", user], env=env, text=True).strip()


def deletion() -> Figures:
    with scratch(job) as (model, home):
        env = os.environ | {"CHITAL_HOME": str(home), "CHITAL_REVIEW": "off"}
        keys = {user: make_key(user, env) for user in [OWNER, OTHER]}
        run(home, 0, "run", "Fill the disk.", "--thread", "large", "--user", OWNER, "--no-memory")
        os.sync()
        stored_mb, command = megabytes(home), [str(BINARY), "serve", "--port", "0", "--json"]
        with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
            try:
                url = json.loads(next(iter(server.stdout or [])))["url"]
                ask(url, keys[OTHER], "POST /api/threads", {"thread_id": "t"})
                ask(url, keys[OTHER], "POST /api/v1/threads/t/messages", {"text": "Keep notes.", "no_memory": True})
                while len(model.arrivals) < VERSIONS + WARM_UP_STEPS:
                    time.sleep(0.01)
                first, started = len(model.arrivals) - 1, time.perf_counter()
                ask(url, keys[OWNER], "DELETE /api/threads/large")
                while Path(home, "chital.db").stat().st_size > VERSION_BYTES / 5:
                    time.sleep(0.05)
                seconds = time.perf_counter() - started
                # The step that is under way has to be counted too.
                time.sleep(1)
                gaps = model.gaps_ms()
            finally:
                server.terminate()
        return {
            "stored_mb": stored_mb,
            "seconds": seconds,
            "median_step_before_ms": statistics.median(gaps[VERSIONS + 2 : first]),
            "steps": len(gaps[first:]),
            "median_step_ms": statistics.median(gaps[first:]),
            "longest_step_ms": max(gaps[first:]),
        }


if __name__ == "__main__":
    report({"deleting 1 GB": deletion}, 3)
