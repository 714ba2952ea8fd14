"""Scores Chital and deepagents on small jobs, with the model that a running server offers.

Each harness gets a job's words and uploads, and no contract. The job's checks run only after the harness has ended.
`scripts/test model` installs what this needs, starts a server, and passes its arguments on.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import asdict, dataclass
from enum import Enum
from pathlib import Path
from statistics import mean

import yaml  # type: ignore[import-untyped]

# Each variant of Chital has further top-level settings, and further settings of the model.
VARIANTS: dict[str, tuple[dict[str, object], dict[str, object]]] = {
    "chital": ({}, {}),
    "chital-one-draft": ({}, {"lean_drafts": 1}),
    "chital-no-lean": ({}, {"lean": False}),
    "chital-review": ({"checks": {"review": "on"}}, {}),
}
PEER = "deepagents"
MODEL = "q4.gguf"
CONTEXT_WINDOW = 16384
CHECK_SECONDS = 60
SECONDS_TO_STOP = 15

HERE = Path(__file__).resolve().parent
REPOSITORY = HERE.parent.parent
TARGET = (REPOSITORY / os.environ.get("CARGO_TARGET_DIR", "target")).resolve()
CHITAL = Path(os.environ.get("CHITAL_BIN") or TARGET / "debug/chital").resolve()
PEER_VENV = TARGET / "model/peer"


class Outcome(str, Enum):
    RIGHT = "right"
    WRONG = "wrong but ended as done"
    MISSING = "ended as done without its deliverable"
    NOT_DONE = "not done"


@dataclass(frozen=True)
class Job:
    folder: Path
    task: str
    expect: list[str]
    checks: list[str]

    @staticmethod
    def load(folder: Path) -> "Job":
        keys = yaml.safe_load((folder / "task.yaml").read_bytes())
        return Job(folder, keys["task"], keys["expect"], keys["checks"])


@dataclass(frozen=True)
class Trial:
    harness: str
    job: str
    outcome: Outcome
    seconds: float
    # This is None if the harness ran out of time.
    exit_code: int | None

    def line(self) -> str:
        ending = "timed out" if self.exit_code is None else f"exit {self.exit_code}"
        return f"{self.harness:<15} {self.job:<26} {self.seconds:4.0f} s  {self.outcome.value} ({ending})"


def sandbox(*options: str | Path) -> list[str | Path]:
    """Returns the start of a command that sees a read-only system, a /tmp of its own, and what the options add."""
    command: list[str | Path] = ["bwrap", "--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"]
    for folder in ("/usr", "/etc", "/bin", "/sbin", "/lib", "/lib64"):
        command += ["--ro-bind-try", folder, folder]
    command += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--clearenv"]
    for name, value in {"PATH": "/usr/local/bin:/usr/bin:/bin", "HOME": "/tmp", "LANG": "C.UTF-8"}.items():
        command += ["--setenv", name, value]
    return [*command, *options, "--remount-ro", "/", "--"]


def run_logged(command: list[str | Path], log: Path, timeout: float, env: dict[str, str] | None = None) -> int | None:
    """Runs a command in the folder of its log. Returns its exit code, or None if it had to be stopped."""
    with log.open("ab") as output:
        process = subprocess.Popen(
            command, cwd=log.parent, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    try:
        return process.wait(timeout)
    except subprocess.TimeoutExpired:
        # Chital copies its outputs out when it is asked to stop.
        process.terminate()
        try:
            process.wait(SECONDS_TO_STOP)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
        return None


def run_chital(variant: str, job: Job, folder: Path, url: str, timeout: float) -> int | None:
    settings, model_settings = VARIANTS[variant]
    model = {"model": MODEL, "base_url": url, "context_window": CONTEXT_WINDOW, **model_settings}
    config = folder / "config.json"
    config.write_text(json.dumps({"models": [model], **settings}))
    command: list[str | Path] = [CHITAL, "run", job.task]
    for upload in sorted(job.folder.glob("uploads/*")):
        command += ["--file", upload]
    command += ["--out", folder / "outputs", "--config", config, "--thread", "job"]
    # Only the home is new, so all jobs share the user's Hugging Face cache, which holds memory's model.
    return run_logged(command, folder / "log", timeout, {**os.environ, "CHITAL_HOME": str(folder / "home")})


def run_peer(job: Job, folder: Path, url: str, timeout: float) -> int | None:
    home = folder / "home"
    home.mkdir()
    if (job.folder / "uploads").is_dir():
        shutil.copytree(job.folder / "uploads", home, dirs_exist_ok=True)
    # It shares the host's network, since the model's server is on loopback.
    command = sandbox(
        "--share-net",
        *("--ro-bind", PEER_VENV, "/opt/venv"),
        *("--ro-bind", HERE / "peer.py", "/opt/peer.py"),
        *("--bind", home, "/workspace"),
        *("--chdir", "/workspace"),
    )
    command += ["/opt/venv/bin/python", "/opt/peer.py", url, MODEL, str(CONTEXT_WINDOW), job.task]
    exit_code = run_logged(command, folder / "log", timeout)

    # It has no folder for outputs, so a deliverable counts wherever it is. The one nearest to the top is taken.
    for name in job.expect:
        if found := [path for path in home.rglob(name) if is_plain_file(path)]:
            shutil.copy(min(found, key=lambda path: (len(path.parts), path)), folder / "outputs" / name)
    return exit_code


def is_plain_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def passes_checks(job: Job, folder: Path) -> bool:
    """Runs the checks as `chital eval` lays them out, on a copy of the outputs, since they may run delivered code."""
    with tempfile.TemporaryDirectory() as scratch:
        shutil.copytree(folder / "outputs", Path(scratch, "outputs"), symlinks=True)
        Path(scratch, "workspace").mkdir()
        shell = sandbox(
            *("--bind", scratch, "/mnt/user-data"),
            *("--ro-bind-try", job.folder / "uploads", "/mnt/user-data/uploads"),
            *("--ro-bind-try", job.folder / "checks", "/mnt/checks"),
            *("--chdir", "/mnt/user-data/workspace"),
        )
        log = folder / "checks.log"
        return all(run_logged([*shell, "bash", "-c", check], log, CHECK_SECONDS) == 0 for check in job.checks)


def run_trial(harness: str, job: Job, folder: Path, url: str, timeout: float) -> Trial:
    (folder / "outputs").mkdir(parents=True)
    started = time.monotonic()
    exit_code = (
        run_peer(job, folder, url, timeout) if harness == PEER else run_chital(harness, job, folder, url, timeout)
    )
    seconds = round(time.monotonic() - started, 1)

    is_delivered = all(is_plain_file(folder / "outputs" / name) for name in job.expect)
    if is_delivered and passes_checks(job, folder):
        outcome = Outcome.RIGHT
    elif exit_code != 0:
        outcome = Outcome.NOT_DONE
    else:
        outcome = Outcome.WRONG if is_delivered else Outcome.MISSING
    return Trial(harness, job.folder.name, outcome, seconds, exit_code)


def summarise(trials: list[Trial]) -> dict[str, float]:
    counts = {outcome.value: sum(trial.outcome is outcome for trial in trials) for outcome in Outcome}
    return {"jobs": len(trials), **counts, "mean seconds": round(mean(trial.seconds for trial in trials), 1)}


def print_table(scores: dict[str, dict[str, float]]) -> None:
    columns = list(next(iter(scores.values())))
    print("\n| Harness | " + " | ".join(column.capitalize() for column in columns) + " |")
    print("|---" * (len(columns) + 1) + "|")
    for harness, score in scores.items():
        print(f"| {harness} | " + " | ".join(str(value) for value in score.values()) + " |")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("jobs", nargs="*", metavar="JOB", help="the jobs to run, with or without `small-`; the default is all")
    add("--url", required=True, help="the server's base URL, such as http://127.0.0.1:8080/v1")
    add("--suite", type=Path, default=REPOSITORY / "evals", metavar="DIR", help="a folder of small-* tasks")
    add("--harness", action="append", choices=[*VARIANTS, PEER], help=f"repeatable; the default is chital and {PEER}")
    add("--parallel", type=int, default=1, metavar="N", help="how many jobs run at once")
    add("--timeout", type=float, default=600, metavar="SECONDS", help="the time for one job; the default is 600")
    add("--keep", type=Path, metavar="DIR", help="keeps each job's home, outputs and logs in DIR/HARNESS/JOB")
    add("--json", action="store_true", help="prints {scores, trials}, and the progress to standard error")
    arguments = parser.parse_intermixed_args()
    if arguments.parallel < 1 or arguments.timeout <= 0:
        parser.error("--parallel and --timeout must be more than 0")
    return arguments


def load_jobs(suite: Path, names: list[str]) -> list[Job]:
    folders = {file.parent.name: file.parent for file in sorted(suite.resolve().glob("small-*/task.yaml"))}
    if not folders:
        sys.exit(f"{suite} has no small-* tasks.")
    chosen = dict.fromkeys("small-" + name.removeprefix("small-") for name in names) or folders
    if unknown := [name for name in chosen if name not in folders]:
        sys.exit(f"{suite} has no task {', '.join(unknown)}.")
    return [Job.load(folders[name]) for name in chosen]


def require_programs(harnesses: list[str]) -> None:
    """Stops at a fault of the set-up, which would otherwise be scored as the failure of every job."""
    if not shutil.which("bwrap") or subprocess.run([*sandbox(), "true"], check=False).returncode != 0:
        sys.exit("The checks need a working bubblewrap.")
    for harness in harnesses:
        program = PEER_VENV / "bin/python" if harness == PEER else CHITAL
        if not program.exists():
            sys.exit(f"{program} is missing. `scripts/test model` makes it.")


def main() -> None:
    arguments = parse_arguments()
    harnesses = list(dict.fromkeys(arguments.harness or ["chital", PEER]))
    jobs = load_jobs(arguments.suite, arguments.jobs)
    require_programs(harnesses)

    trials = []
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(arguments.parallel) as pool:
        root = (arguments.keep or Path(scratch)).resolve()
        # One harness does all its jobs before the next starts, so that the server can reuse its cached prompt.
        plan = [(harness, job, root / harness / job.folder.name) for harness in harnesses for job in jobs]
        if taken := [folder for _, _, folder in plan if folder.exists()]:
            sys.exit(f"{taken[0]} is left from another run. Delete it, or give --keep another folder.")
        try:
            futures = [pool.submit(run_trial, *entry, arguments.url, arguments.timeout) for entry in plan]
            for future in as_completed(futures):
                trials.append(future.result())
                print(trials[-1].line(), file=sys.stderr if arguments.json else sys.stdout, flush=True)
        finally:
            pool.shutdown(cancel_futures=True)

    scores = {harness: summarise([trial for trial in trials if trial.harness == harness]) for harness in harnesses}
    if arguments.json:
        print(json.dumps({"scores": scores, "trials": [asdict(trial) for trial in trials]}))
    else:
        print_table(scores)


if __name__ == "__main__":
    try:
        main()
    except KeyboardInterrupt:
        sys.exit(130)
