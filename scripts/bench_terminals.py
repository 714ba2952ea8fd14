#!/usr/bin/env python3
"""Measures a step that types a line into a terminal, against a model that answers at once.

Usage: scripts/bench_terminals.py [BINARY]
"""

from __future__ import annotations

import statistics
from functools import partial
from typing import Any

from bench import ROUNDS, Call, Figures, report, run_steps, scratch

STEPS = 50


def typing(command: str, line: str) -> Figures:
    def job(step: int) -> Call:
        start: dict[str, Any] = {"command": command, "terminal": True}
        return ("terminal", {"id": "job-1.1", "text": line.format(step)}) if step else ("bash", start)

    with scratch(job) as (model, home):
        run_steps(home, STEPS, "run", "Type.")
    return {"step_ms": statistics.median(model.gaps_ms()[1:])}


def plain_command() -> Figures:
    with scratch(lambda step: ("bash", {"command": f"echo {step}"})) as (model, home):
        run_steps(home, STEPS, "run", "Count.")
    return {"step_ms": statistics.median(model.gaps_ms()[1:])}


if __name__ == "__main__":
    programs = {
        "pdb": ("python3 -c 'breakpoint(); pass'", "p {}"),
        "Python's prompt": ("python3 -q", "{} + 1"),
        "bash's prompt": ("bash --norc", "echo {}"),
    }
    cases = {name: partial(typing, *program) for name, program in programs.items()}
    report({"a command without a terminal": plain_command, **cases}, ROUNDS)
