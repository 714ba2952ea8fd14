"""Runs the examples of a SKILL.md, so that they cannot drift from the scripts."""

import re
import shlex

from harness import SKILLS, call


def examples(skill, language):
    text = (SKILLS / skill / "SKILL.md").read_text(encoding="utf-8")
    return [match[2] for match in re.finditer(rf"^(`{{3,}}){language}\n(.*?)^\1$", text, re.DOTALL | re.MULTILINE)]


def run_commands(skill):
    """Returns what the commands printed."""
    results = [call(*shlex.split(line)[1:]) for block in examples(skill, "sh") for line in block.splitlines()]
    assert results and all(result.returncode == 0 for result in results), results
    return "".join(result.stdout for result in results)
