"""Runs scripts in copies of a process that has already imported the libraries, which take most of a script's time."""

import multiprocessing
import os
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(
    [
        __name__,
        "chital_deck.build",
        "chital_pdf",
        "chital_style",
        "chital_tables",
        "chital_workbook",
        "docx",
        "matplotlib.pyplot",
    ]
)


def run_forked(command, folder, timeout):
    """Does what `subprocess.run` would do with Python and the command, which is a script and its arguments."""
    with tempfile.NamedTemporaryFile() as output, tempfile.NamedTemporaryFile() as errors:
        streams = output.name, errors.name
        process = CONTEXT.Process(target=run_as_main, args=(list(map(str, command)), folder, dict(os.environ), streams))
        process.start()
        process.join(timeout)
        if process.exitcode is None:
            process.kill()
            raise subprocess.TimeoutExpired(command, timeout)
        return subprocess.CompletedProcess(command, process.exitcode, output.read().decode(), errors.read().decode())


def run_as_main(command, folder, environment, streams):
    for descriptor, name in enumerate(streams, 1):
        os.dup2(os.open(name, os.O_WRONLY), descriptor)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv, sys.path[0] = command, str(Path(command[0]).parent)
    runpy.run_path(command[0], run_name="__main__")
