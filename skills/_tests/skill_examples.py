"""Runs the examples in a skill's instructions, so that they cannot drift from the code."""

import re
import shlex
import textwrap

from harness import SKILLS, WORK, call, write

# The examples write here instead of the user's outputs.
EXAMPLE_OUT = WORK / "outputs"


def examples(skill, language):
    """The code blocks in a language, with the user's folders replaced by the tests' own."""
    text = re.sub("/mnt/user-data(/uploads)?", str(WORK), (SKILLS / skill / "SKILL.md").read_text(encoding="utf-8"))
    blocks = re.findall(rf"^( *`{{3,}}){language}\n(.*?)^\1$", text, re.DOTALL | re.MULTILINE)
    return [textwrap.dedent(code) for _, code in blocks]


def run_example(skill, index):
    """Runs one Python example. Returns what it printed, with its warnings."""
    result = call(write(f"example-{skill}-{index}.py", examples(skill, "python")[index]))
    assert result.returncode == 0, result
    return result.stdout + result.stderr


def run_commands(skill):
    """Runs the shell examples. Returns what they printed, and their warnings."""
    lines = [line for block in examples(skill, "sh") for line in block.splitlines()]
    results = [call(*shlex.split(line, comments=True)[1:]) for line in lines]
    assert results and all(result.returncode == 0 for result in results), results
    return "".join(result.stdout for result in results), "".join(result.stderr for result in results)


def run_examples(skill):
    """Runs the Python examples as one script, and then the shell examples. Returns as `run_commands` does."""
    result = call(write(f"examples-{skill}.py", "\n".join(examples(skill, "python"))))
    assert result.returncode == 0, result
    output, warnings = run_commands(skill)
    return result.stdout + output, result.stderr + warnings
