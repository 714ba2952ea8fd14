#!/usr/bin/env python3
"""Measures a release build against a model that answers at once. docs/performance.md has the figures.

Usage: scripts/bench.py [BINARY]

The peer, deepagents, is installed into target/peer.
"""

from __future__ import annotations

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

Call = tuple[str, dict[str, str]]
Job = Callable[[int], Call | None]
Figures = dict[str, float]
BINARY = Path(sys.argv[1] if len(sys.argv) > 1 else "target/release/chital").resolve()
PEER = ["deepagents==0.7.32", "langchain-openai==1.8.11", "langgraph-checkpoint-sqlite==3.1.2"]
ROUNDS = 5


class Model(ThreadingHTTPServer):
    """Makes the job's next call on every turn, and notes how long each reply took to lead to the next turn."""

    request_queue_size = 1024

    def __init__(self, job: Job, handler: type[Handler]) -> None:
        super().__init__(("127.0.0.1", 0), handler)
        self.job = job
        self.arrivals: list[float] = []
        self.replies: list[float] = []

    def gaps_ms(self) -> list[float]:
        return [(asked - replied) * 1000 for replied, asked in zip(self.replies, self.arrivals[1:])]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Model

    def do_GET(self) -> None:
        """Chital asks a local server how large its model is."""
        self.wfile.write(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if b'"tools"' not in body:
            return self.answer([], 0, len(body))
        self.server.arrivals.append(time.perf_counter())
        self.read_request(body)
        step = len(self.server.replies)
        call = self.server.job(step)
        self.server.replies.append(time.perf_counter())
        self.answer([call] if call else [], step, len(body))

    def read_request(self, body: bytes) -> None:
        """A job whose calls depend on their results overrides this."""

    def answer(self, calls: list[Call], step: int, asked_bytes: int) -> None:
        made = [
            {"index": index, "id": f"call{step}_{index}", "function": {"name": name, "arguments": json.dumps(values)}}
            for index, (name, values) in enumerate(calls)
        ]
        delta = {"role": "assistant"} | ({"tool_calls": made} if made else {"content": "Notes are being written."})
        frame = {
            "choices": [{"index": 0, "delta": delta, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": asked_bytes // 4, "completion_tokens": 20, "total_tokens": asked_bytes // 4 + 20},
        }
        reply = f"data: {json.dumps(frame)}\n\ndata: [DONE]\n\n".encode()
        head = f"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nContent-Length: {len(reply)}\r\n\r\n"
        self.wfile.write(head.encode() + reply)


@contextmanager
def scratch(job: Job, handler: type[Handler] = Handler) -> Iterator[tuple[Model, Path]]:
    with tempfile.TemporaryDirectory() as home, Model(job, handler) as model:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        entry = {"model": "bench", "base_url": f"http://127.0.0.1:{model.server_port}"}
        Path(home, "chital.json").write_text(json.dumps({"models": [entry]}))
        yield model, Path(home)
        model.shutdown()


def run_steps(home: Path, steps: int, *command: str) -> float:
    """Runs until the step budget pauses it."""
    return run(home, 3, *command, "--max-steps", str(steps))


def run(home: Path, code: int, *command: str, program: Path = BINARY) -> float:
    """Returns the peak memory in MB."""
    arguments = [str(program), *command]
    quiet = subprocess.DEVNULL
    process = subprocess.Popen(
        arguments,
        cwd=home,
        env=os.environ | {"CHITAL_HOME": str(home), "CHITAL_REVIEW": "off"},
        stdout=quiet,
        stderr=quiet,
    )
    _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) != code:
        sys.exit(f"{' '.join(arguments)} did not exit with {code}; try `chital doctor`")
    return usage.ru_maxrss / 1024


def megabytes(folder: Path) -> float:
    return sum(file.lstat().st_size for file in folder.rglob("*") if file.is_file()) / 1e6


def notes(step: int) -> Call:
    """Write a file of 1 KB, read it, run a command on it, and again."""
    path = f"note-{step // 3}.txt"
    calls: list[Call] = [
        ("write_file", {"path": path, "content": random.Random(step).randbytes(500).hex(" ", 4)}),
        ("read_file", {"path": path}),
        ("bash", {"command": f"wc -w {path}"}),
    ]
    return calls[step % 3]


def long_run(steps: int) -> Figures:
    with scratch(notes) as (model, home):
        memory = run_steps(home, steps, "run", "Keep notes.")
        overhead = statistics.mean(model.gaps_ms())
        stored = megabytes(home) - megabytes(home / "cache") - megabytes(home / "sandbox")
        started = time.perf_counter()
        run_steps(home, 1, "resume")
        return {
            "step_ms": overhead,
            "stored_mb": stored,
            "memory_mb": memory,
            "resume_ms": (model.arrivals[-1] - started) * 1000,
        }


def peer_run(steps: int) -> Figures:
    python = Path("target/peer/bin/python").absolute()
    if not python.exists():
        print(f"About to install {', '.join(PEER)} into target/peer.", flush=True)
        subprocess.run([sys.executable, "-m", "venv", "target/peer"], check=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check", *PEER], check=True)

    def in_its_words(step: int) -> Call | None:
        name, values = notes(step)
        if "path" in values:
            values["file_path"] = str(home / values.pop("path"))
        return (name.replace("bash", "execute"), values) if step < steps else None

    with scratch(in_its_words) as (model, home):
        script = str(Path(__file__).resolve().with_name("bench_peer.py"))
        memory = run(home, 0, script, f"http://127.0.0.1:{model.server_port}", str(home), program=python)
        if len(list(home.glob("note-*"))) != (steps + 2) // 3:
            sys.exit("the peer did not write its notes")
        return {"step_ms": statistics.mean(model.gaps_ms()), "stored_mb": megabytes(home), "memory_mb": memory}


def first_command() -> Figures:
    """A step whose command starts the sandbox, a later one, and the same command in a bubblewrap of its own."""
    bare = ["bwrap", "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", "bash", "-c", "echo 0"]
    runs = []
    for _ in range(5):
        with scratch(lambda step: ("bash", {"command": f"echo {step}"})) as (model, home):
            run_steps(home, 6, "run", "Count.")
        started = time.perf_counter()
        subprocess.run(bare, check=True, stdout=subprocess.DEVNULL)
        bare_ms, (first, *later) = (time.perf_counter() - started) * 1000, model.gaps_ms()
        runs.append({"first_step_ms": first, "later_step_ms": statistics.median(later), "bare_ms": bare_ms})
    return medians(runs)


def shell_step_among(folders: int, files: int) -> Figures:
    fill = (
        f"for d in $(seq {folders}); do mkdir $d; for f in $(seq {files}); do echo $d $f > $d/$f; done; done; sleep 0.1"
    )
    with scratch(lambda step: ("bash", {"command": f"echo {step} > mark" if step else fill})) as (model, home):
        run_steps(home, 32, "run", "Change one file.")
        return {"step_ms": statistics.median(model.gaps_ms()[1:])}


class TeamHandler(Handler):
    """Takes a second for each reply. The lead hands out tasks, and each takes two commands and an answer."""

    def do_POST(self) -> None:
        messages = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"]
        step = sum(message["role"] == "assistant" for message in messages)
        kind, number = json.dumps(messages[1]["content"]).split("@")[1:3]
        calls: list[Call] = []
        if kind == "lead":
            self.server.arrivals.append(time.perf_counter())
            calls = [("task", {"prompt": f"@part@{part}@"}) for part in range(0 if step else int(number))]
        elif step < 2:
            calls = [("bash", {"command": f"echo {step} >> part-{number}.txt"})]
        time.sleep(1)
        if kind == "lead":
            self.server.replies.append(time.perf_counter())
        self.answer(calls, step, 0)


def team(tasks: int) -> Figures:
    with scratch(notes, TeamHandler) as (model, home):
        memory = run(home, 0, "run", f"@lead@{tasks}@")
        return {"seconds": model.gaps_ms()[0] / 1000, "memory_mb": memory}


def medians(runs: list[Figures]) -> Figures:
    return {key: statistics.median(one[key] for one in runs) for key in runs[0]}


def report(cases: dict[str, Callable[[], Figures]], rounds: int) -> None:
    """The cases take turns, so that a machine that drifts treats them alike."""
    measured = [{name: measure() for name, measure in cases.items()} for _ in range(rounds)]
    for name in cases:
        figures = medians([one[name] for one in measured])
        print(f"{name}: {', '.join(f'{key} {value:.2f}' for key, value in figures.items())}", flush=True)


def main() -> None:
    long_runs: dict[str, Callable[[], Figures]] = {
        "200 steps": lambda: long_run(200),
        "200 steps, deepagents": lambda: peer_run(200),
        "2,000 steps": lambda: long_run(2000),
        "first command": first_command,
    }
    report(long_runs, ROUNDS)
    others: dict[str, Callable[[], Figures]] = {
        "shell step, empty workspace": lambda: shell_step_among(0, 0),
        "shell step, 20,000 files in 200 folders": lambda: shell_step_among(200, 100),
        "shell step, 20,000 files in one folder": lambda: shell_step_among(1, 20_000),
        "1 task": lambda: team(1),
        "32 tasks": lambda: team(32),
    }
    report(others, 3)


if __name__ == "__main__":
    main()
