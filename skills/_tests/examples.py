"""Runs the examples in a skill's instructions, so that they cannot drift from the code."""

import re
import subprocess
import sys

from harness import SKILLS, WORK


def run_examples(skill):
    """Returns all that they print, and their warnings."""
    blocks = re.findall(r"```(python|sh)\n(.*?)```", (SKILLS / skill / "SKILL.md").read_text("utf-8"), re.DOTALL)
    output, warnings = "", ""
    for language, command in [("python", [sys.executable, "-c"]), ("sh", ["bash", "-ec"])]:
        script = "\n".join(code for kind, code in blocks if kind == language)
        result = subprocess.run([*command, script], cwd=WORK, capture_output=True, encoding="utf-8", check=False)
        assert result.returncode == 0, result.stderr
        output, warnings = output + result.stdout, warnings + result.stderr
    return output, warnings
