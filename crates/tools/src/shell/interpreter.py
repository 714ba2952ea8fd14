"""Runs pieces of code in one namespace. A request is a line of JSON on standard input; its mark ends its output."""

from __future__ import annotations

import ast
import gc
import importlib
import json
import linecache
import os
import signal
import site
import sys
import traceback
import types
import warnings
from typing import Any


def execute(code: str, filename: str, namespace: dict[str, Any]) -> None:
    """Run the code, and show the value of a closing expression as a notebook would."""
    linecache.cache[filename] = (len(code), None, code.splitlines(keepends=True), filename)
    tree = compile(code, filename, "exec", ast.PyCF_ONLY_AST, dont_inherit=True)
    assert isinstance(tree, ast.Module)
    last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
    exec(compile(tree, filename, "exec", dont_inherit=True), namespace)  # noqa: S102
    if isinstance(last, ast.Expr):
        value = eval(compile(ast.Expression(last.value), filename, "eval", dont_inherit=True), namespace)
        if value is not None:
            print(repr(value))


def run_script(code: str, filename: str, namespace: dict[str, Any]) -> None:
    """Run the code as a script: it leaves no variables behind, so the files that it left open are written out."""
    folder = os.getcwd()
    try:
        execute(code, filename, namespace)
    finally:
        namespace.clear()
        namespace["__name__"] = "__main__"
        gc.collect()
        os.chdir(folder)


def notice_new_packages() -> None:
    """Pip may have installed some since the interpreter started, into a folder that did not exist then."""
    folder = site.getusersitepackages()
    if folder not in sys.path and os.path.isdir(folder):
        sys.path.insert(1, folder)
        site.addsitedir(folder)
    importlib.invalidate_caches()


def show_traceback(error: BaseException) -> None:
    """Print it without this file's own frames."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals is globals():
        frames = frames.tb_next
    traceback.print_exception(type(error), error, frames)


def save_plots(folder: str, name: str) -> None:
    pyplot = sys.modules.get("matplotlib.pyplot")
    if pyplot is None:
        return
    try:
        for number in pyplot.get_fignums():
            figure, file = pyplot.figure(number), f"plot-{name}-{number}.png"
            try:
                os.makedirs(folder, exist_ok=True)
                figure.savefig(path := os.path.join(folder, file), bbox_inches="tight")
            except PermissionError:  # The agent is held to other paths.
                figure.savefig(path := os.path.join("/tmp", file), bbox_inches="tight")
            print(f"[Saved the open figure as {path}]")
    finally:
        pyplot.close("all")


def serve() -> None:
    # The code gets an empty standard input, and may close or redirect its output without losing us the mark.
    requests, marks = os.fdopen(os.dup(0), "rb"), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.environ.setdefault("MPLBACKEND", "Agg")
    warnings.filterwarnings("ignore", message=".*(non-interactive|non-GUI backend).*")
    plots, own_process = os.path.abspath("plots"), os.getpid()
    # As __main__, its functions can be pickled, which multiprocessing needs.
    main = types.ModuleType("__main__")
    sys.modules["__interpreter__"], sys.modules["__main__"] = sys.modules["__main__"], main
    sys.path.insert(0, "")

    for line in requests:
        request = json.loads(line)
        try:
            try:
                signal.signal(signal.SIGINT, signal.default_int_handler)
                notice_new_packages()
                run = run_script if request["is_script"] else execute
                run(request["code"], f"<call {request['name']}>", vars(main))
            finally:
                signal.signal(signal.SIGINT, signal.SIG_IGN)
                save_plots(plots, request["name"])
        except BaseException as error:  # noqa: BLE001 - the interpreter outlives whatever the code raises
            if os.getpid() == own_process:
                show_traceback(error)
        if os.getpid() != own_process:
            os._exit(0)
        os.write(marks, request["mark"].encode())


serve()
