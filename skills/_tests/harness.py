"""Runs the skills' scripts as an agent would. Start the tests with run.sh."""

import atexit
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from forked_scripts import run_forked

SKILLS, OUT = Path("/mnt/skills/public"), Path("/mnt/user-data/outputs")
SAMPLES = Path(__file__).parent / "samples"
WORK = Path(tempfile.mkdtemp())
atexit.register(shutil.rmtree, WORK)
TIME_LIMIT_SECONDS = 120
started_scripts = set()


def call(script, *arguments):
    """A script's first run has a new interpreter, which tests its imports. Later runs are forked, to save time."""
    command = [SKILLS / script, *arguments]
    if command[0] in started_scripts:
        return run_forked(command, WORK, TIME_LIMIT_SECONDS)
    started_scripts.add(command[0])
    return subprocess.run(
        [sys.executable, *command],
        cwd=WORK,
        capture_output=True,
        encoding="utf-8",
        timeout=TIME_LIMIT_SECONDS,
        check=False,
    )


def succeed(script, *arguments):
    """A warning, such as one for a missing glyph, is a failure too."""
    result = call(script, *arguments)
    assert (result.returncode, result.stderr) == (0, ""), result
    return result.stdout


def refuse(cause, script, *arguments):
    result = call(script, *arguments)
    assert result.returncode == 1 and len(result.stderr.splitlines()) == 1, result
    assert result.stderr.startswith("Error: ") and cause in result.stderr, result


def write(name, content):
    path = WORK / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def deliver(path, name=None):
    """Copies a result to outputs, where Chital's delivery checks open it. Only sound results belong there.

    Each document there costs a start of LibreOffice, so one of each kind is enough.
    """
    with (OUT / (name or path.name)).open("xb") as copy:
        copy.write(path.read_bytes())


def contains(text, *parts):
    """Spaces are ignored, since a PDF has its own ideas about them."""
    for part in parts:
        assert "".join(part.split()) in "".join(text.split()), f"{part!r} is not in {text[:3000]!r}"


def member(archive, name):
    with zipfile.ZipFile(archive) as files:
        return files.read(name).decode()


def changed_parts(before, after):
    """The names of the parts that differ by even a byte, or that only one of the two files has."""
    with zipfile.ZipFile(before) as old, zipfile.ZipFile(after) as new:
        both = set(old.namelist()) & set(new.namelist())
        names = set(old.namelist()) | set(new.namelist())
        return sorted(name for name in names if name not in both or old.read(name) != new.read(name))
