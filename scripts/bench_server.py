#!/usr/bin/env python3
"""Measures a release build's server. docs/performance.md and docs/scaling.md have the figures.

Usage: scripts/bench_server.py [BINARY [DATABASE]]

DATABASE is the URL of a PostgreSQL database on this machine, which this fills with rubbish. psql and pgbench must be on the PATH.
"""

from __future__ import annotations

import json
import multiprocessing
import os
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from bench import BINARY, Figures, Handler, Model, notes, report, run_steps, scratch

DATABASE = sys.argv[2] if len(sys.argv) > 2 else None
RUNS, STEPS, MODEL_SECONDS = 200, 12, 0.5


class SlowHandler(Handler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        step = body.count(b'"role":"assistant"')
        if b'"tools"' in body:
            self.server.arrivals.append(time.perf_counter())
            time.sleep(MODEL_SECONDS)
        self.answer([notes(step)] if b'"tools"' in body and step < STEPS else [], step, len(body))


def configure(home: Path) -> None:
    config = json.loads((home / "chital.json").read_text()) | {"memory": {"embeddings": {"enabled": False}}}
    if DATABASE:
        config["cluster"] = {"database": DATABASE, "secret_key": "0" * 64, "runs_per_worker": RUNS}
    (home / "chital.json").write_text(json.dumps(config))


def cpu_seconds(process: Path) -> float:
    """With that of the children that it has waited for."""
    ticks = (process / "stat").read_text().rpartition(")")[2].split()[11:15]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")


def postgres_seconds() -> float:
    found = subprocess.run(["pgrep", "-x", "postgres"], capture_output=True, text=True, check=False)
    return sum(cpu_seconds(Path("/proc", pid)) for pid in found.stdout.split())


def memory_mb(process: Path, field: str) -> float:
    return int((process / "status").read_text().split(f"{field}:")[1].split()[0]) / 1024


def psql(statement: str) -> str:
    return subprocess.check_output(["psql", "-XAt", str(DATABASE), "-c", statement], text=True)


def watch_health(url: str, pipe: Connection) -> None:
    """In a process of its own, so that it does not wait for the clients' threads. It asks until it is told to stop."""
    waits = []
    pipe.send("started")
    while not pipe.poll(0.02):
        started = time.perf_counter()
        urllib.request.urlopen(f"{url}/health").close()
        waits.append((time.perf_counter() - started) * 1000)
    pipe.send(statistics.quantiles(waits, n=100)[-1])


def crowd(runs: int) -> Figures:
    with scratch(notes, SlowHandler) as (model, home):
        configure(home)
        env, user = os.environ | {"CHITAL_HOME": str(home), "CHITAL_REVIEW": "off"}, f"{home.name}@example.com"
        subprocess.run([BINARY, "user", "add", user], env=env, check=True, capture_output=True)
        key = subprocess.check_output([BINARY, "key", "create", user], env=env, text=True).strip()
        started, command = time.perf_counter(), [str(BINARY), "serve", "--with-worker", "--port", "0", "--json"]
        with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
            try:
                url = json.loads(next(iter(server.stdout or [])))["url"]
                urllib.request.urlopen(f"{url}/ready").close()
                ready_ms = (time.perf_counter() - started) * 1000
                return {"ready_ms": ready_ms, **load(runs, model, url, key, Path("/proc", str(server.pid)))}
            finally:
                server.terminate()


def load(runs: int, model: Model, url: str, key: str, process: Path) -> Figures:
    def post(path: str, body: object) -> Any:
        headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
        with urllib.request.urlopen(urllib.request.Request(url + path, json.dumps(body).encode(), headers)) as answer:
            return json.load(answer)

    def run(_: int) -> None:
        thread = post("/api/threads", {})["thread_id"]
        post(f"/api/threads/{thread}/runs/wait", {"input": {"messages": [{"role": "user", "content": "Keep notes."}]}})

    def counters() -> list[float]:
        size = float(psql("SELECT pg_database_size(current_database())")) if DATABASE else 0
        return [time.perf_counter(), cpu_seconds(process), postgres_seconds() if DATABASE else 0, size]

    time.sleep(2)
    idle_mb, (pipe, its_end) = memory_mb(process, "VmRSS"), multiprocessing.Pipe()
    multiprocessing.get_context("spawn").Process(target=watch_health, args=(url, its_end), daemon=True).start()
    pipe.recv()
    before = counters()
    with ThreadPoolExecutor(runs) as clients:
        list(clients.map(run, range(runs)))
    seconds, own, postgres, size = (b - a for a, b in zip(before, counters()))
    pipe.send("stop")
    steps = len(model.arrivals)
    if steps != runs * (STEPS + 1):
        sys.exit(f"the model was asked {steps} times, not {runs * (STEPS + 1)}")
    figures = {"idle_mb": idle_mb, "steps_a_second": steps / seconds, "cpu_ms_a_step": own / steps * 1000}
    figures["health_p99_ms"] = pipe.recv()
    shared = {"postgres_cpu_ms_a_step": postgres / steps * 1000, "database_kb_a_step": size / steps / 1000}
    return figures | {"peak_mb": memory_mb(process, "VmHWM")} | (shared if DATABASE else {})


def one_run() -> Figures:
    with scratch(notes) as (model, home):
        configure(home)
        run_steps(home, 200, "run", "Keep notes.")
        return {"step_ms": statistics.mean(model.gaps_ms())}


def commits(writers: int) -> Figures:
    """Each writer holds a thread's lease, and appends two events of 600 bytes at a time, as a worker does."""
    first = int(time.time()) * 1000
    psql(f"""INSERT INTO nodes VALUES ({first}, now() + interval '1 minute');
        INSERT INTO threads (key, owner, id, created_at, status)
            SELECT key, 'bench@example.com', key, 0, 'idle' FROM generate_series({first}, {first + writers}) AS key;
        INSERT INTO leases SELECT writer_of(key), {first}, 1 FROM generate_series({first}, {first + writers}) AS key""")
    script = f"""\\set root {first} + :client_id
        \\set seq :seq + 2
        SELECT append(FALSE, ARRAY[:root::bigint], '{{{first}}}', '{{1}}', ARRAY[:seq::bigint], '{{NULL}}', '{{NULL}}',
            '{{NULL}}', '{{NULL}}', '{{}}', '{{}}', ARRAY[:root::bigint, :root::bigint], ARRAY[:seq::bigint, :seq::bigint + 1],
            '{{0, 0}}', '{{0, 0}}', '{{notice, notice}}', array_fill(repeat('x', 600), '{{2}}'),
            '{{}}', '{{}}', '{{}}', '{{}}', '{{}}', '{{}}', '{{}}')"""
    with tempfile.NamedTemporaryFile("w") as file:
        print(script, file=file, flush=True)
        options = ["-n", "-M", "prepared", "-T", "5", "-D", "seq=0", "-c", str(writers), "-f", file.name]
        report = subprocess.check_output(["pgbench", *options, str(DATABASE)], text=True)
    return {"commits_a_second": float(re.findall(r"tps = (\S+)", report)[0])}


def main() -> None:
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    cases: dict[str, Callable[[], Figures]] = {f"{RUNS} runs at once": lambda: crowd(RUNS)}
    if DATABASE:
        cases |= {"one run": one_run, "1 writer": lambda: commits(1), "32 writers": lambda: commits(32)}
    else:
        cases["1,000 runs at once"] = lambda: crowd(1000)
    report(cases, 3)


if __name__ == "__main__":
    main()
