"""Runs in the sandbox, and keeps two files open: a database that it writes without end, and one that it has mapped."""

import contextlib
import mmap
import random
import sqlite3
import sys
import time
from pathlib import Path

ACCOUNTS, BALANCE = 100, 10


def database(job):
    return sqlite3.connect(f"/mnt/user-data/workspace/{job}.db", isolation_level=None)


def prepare(job):
    """The mapped file is about to say `draft`, and the balances will always have one total."""
    Path(f"/mnt/user-data/outputs/{job}-mapped").write_text("first")
    with contextlib.closing(database(job)) as bank:
        bank.executescript("BEGIN; DROP TABLE IF EXISTS accounts; CREATE TABLE accounts (balance, padding)")
        bank.executemany("INSERT INTO accounts VALUES (?, zeroblob(1000))", [(BALANCE,)] * ACCOUNTS)
        bank.execute("COMMIT")


def keep_open(job):
    bank, file = database(job), Path(f"/mnt/user-data/outputs/{job}-mapped").open("r+b")  # noqa: SIM115
    page = mmap.mmap(file.fileno(), 0)
    page[:] = b"draft" if page[:] == b"first" else page[:]
    while True:
        if Path(f"/tmp/{job}-finish").exists():
            # The page is dirty already, so this changes none of the file's times.
            page[:] = b"final"
        bank.execute("BEGIN")
        for change in [1, -1] * 5:
            update = "UPDATE accounts SET balance = balance + ? WHERE rowid = ?"
            bank.execute(update, (change, random.randint(1, ACCOUNTS)))
        bank.execute("COMMIT")
        time.sleep(0.01)


def finish(job):
    """Has the other process write the last word, or writes it itself if a kill has ended that."""
    Path(f"/tmp/{job}-finish").touch()
    mapped = Path(f"/mnt/user-data/outputs/{job}-mapped")
    for _ in range(25):
        if mapped.read_text() == "final":
            return
        time.sleep(0.02)
    with mapped.open("r+") as file:
        file.write("final")


if __name__ == "__main__":
    {"prepare": prepare, "keep_open": keep_open, "finish": finish}[sys.argv[1]](sys.argv[2])
