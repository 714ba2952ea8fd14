"""Nothing is lost and nothing is repeated, whatever befalls the runtime."""

import asyncio
import contextlib
import io
import json
import sqlite3
import time
import zipfile

import jobs
import oracle
import pytest
from provider import MISHAPS
from rig import until
from server import IS_FULL
from users import Users

KILLS_TO_A_FULL_DISK = 20


class Havoc:
    """It is paced by the work that gets done, so a slow machine meets the same faults as a fast one."""

    def __init__(self, server, provider, disk, dice):
        self.server, self.provider, self.disk, self.dice, self.tally = server, provider, disk, dice, server.tally

    async def let_work(self, stages, seconds=2):
        goal, end = self.provider.progress + stages, time.monotonic() + seconds
        while self.provider.progress < goal and time.monotonic() < end:
            await asyncio.sleep(0.005)

    async def kill(self):
        await self.let_work(self.dice.randint(0, 5), seconds=10 if self.disk.has_room else 1)
        await asyncio.sleep(self.dice.uniform(0, 0.08))
        self.tally["kills"] += 1
        self.tally["kills during a model request"] += self.provider.in_flight > 0
        await self.server.kill()

    async def restart(self):
        if self.dice.random() < 0.1:
            process = await self.server.spawn("serve", "--port", "0", stderr=asyncio.subprocess.DEVNULL)
            await asyncio.sleep(self.dice.uniform(0, 0.05))
            process.kill()
            await process.wait()
            self.tally["kills while starting"] += 1
        await self.server.start("serve")

    def cut_power(self, threads):
        """What that can do to working folders, which are never synced."""
        for folder in (it for thread in threads for it in self.disk.path.glob(f"threads/{thread}.*")):
            (folder / "boot-id").write_text("an earlier boot")
            for file in folder.glob("user-data/outputs/*"):
                if self.dice.random() < 0.3:
                    file.write_bytes(bytes(file.stat().st_size))
        self.tally["working folders damaged"] += len(threads)

    async def fill_disk(self, is_killed):
        """Until a run has met it. Unless it `is_killed` meanwhile, the same process must then go on by itself."""

        def complaints():
            return [entry["thread"] for entry in self.server.log(IS_FULL)[known:] if "run waits" in entry["message"]]

        known, spare = len(self.server.log(IS_FULL)), self.dice.randint(0, 200_000)
        await self.let_work(2)
        self.disk.fill(spare)
        await self.let_work(2, seconds=0.3)
        end = time.monotonic() + 3
        while not complaints() and time.monotonic() < end:
            self.disk.fill()
            await asyncio.sleep(0.05)
        await asyncio.sleep(self.dice.uniform(0, 0.5))
        if is_killed:
            await self.kill()
            try:
                await self.server.start("serve")
                await self.let_work(2)
            except AssertionError as log:
                assert IS_FULL in str(log).splitlines()[-1]
        stopped = complaints()
        self.disk.make_room()
        if not self.server.is_up.is_set():
            return await self.server.start("serve")
        resumed = len(self.server.log("run "))
        await until(lambda: set(stopped) <= {it.get("thread") for it in self.server.log("run ")[resumed:] if is_on(it)})
        self.tally["runs that went on after a full disk"] += len(set(stopped))


def is_on(entry):
    return entry["message"] in ["run started", "run resumed", "run ended"]


def check_database(file):
    with contextlib.closing(sqlite3.connect(file)) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert database.execute("PRAGMA foreign_key_check").fetchall() == []
        assert database.execute("SELECT id FROM runs WHERE ending IS NULL").fetchall() == []
        assert database.execute("SELECT id FROM threads WHERE owner = ''").fetchall() == []
        assert database.execute("SELECT hash FROM blobs EXCEPT SELECT hash FROM blob_refs").fetchall() == []


async def test_nothing_is_lost_or_repeated(request, server, provider, disk, dice):
    users, havoc, tally = Users(server, dice), Havoc(server, provider, disk, dice), server.tally
    await server.open()

    def cut_off():
        return any(oracle.FAILURES["calls cut off"] in json.dumps(it.seen) for it in users.accounts)

    def is_enough():
        met = [tally[it] for it in ["kills during a model request", "kills of the command line"]]
        met += [provider.mishaps[it] for it in MISHAPS]
        return tally["kills"] >= request.config.getoption("kills") and all(met) and cut_off()

    async def wreak_havoc():
        while not disk.refusal and not tally["runs that went on after a full disk"]:
            await havoc.fill_disk(is_killed=False)
        while not is_enough():
            assert provider.faults == []
            await havoc.kill()
            if tally["kills"] % 5 == 0:
                havoc.cut_power([it.thread for it in users.accounts[-8:] if it.thread.startswith("s")])
            await havoc.restart()
            if tally["kills"] % KILLS_TO_A_FULL_DISK == 0 and not disk.refusal:
                await havoc.fill_disk(is_killed=dice.random() < 0.5)
        users.is_closing = True

    try:
        async with asyncio.TaskGroup() as group:
            for work in [*map(users.through_the_server, ["quick", "slow", "stuck"]), users.at_the_command_line()]:
                group.create_task(work)
            group.create_task(users.fork_and_delete())
            group.create_task(wreak_havoc())
    finally:
        assert provider.faults == []

    must, may = set(), set()
    for account in users.accounts:
        events = await server.journal(account.thread)
        (server.folder / "last-checked").write_text(account.thread)
        oracle.check_journal(account, events)
        oracle.check_messages(account, events)
        certain, possible = oracle.check_calls(account, events, tally)
        must, may = must | certain, may | possible
        packed = await server.insist(f"GET /api/v1/threads/{account.thread}/archive?folder={jobs.OUTPUTS}")
        with zipfile.ZipFile(io.BytesIO(packed)) as archive:
            made = {
                name.rpartition("/")[2]: archive.read(name).decode() for name in archive.namelist() if name[-1] != "/"
            }
        assert made == {name: text for job in account.jobs for name, text in jobs.files(job).items()}
        packed = await server.insist(f"GET /api/v1/threads/{account.thread}/archive?folder=/mnt/user-data/workspace")
        with zipfile.ZipFile(io.BytesIO(packed)) as archive:
            archive.extractall(workspace := server.folder / "workspaces" / account.thread)
        for job in account.jobs:
            oracle.check_live_database(next(workspace.rglob(f"{job}.db")))
        tally.update(threads=1, jobs=len(account.jobs), events=len(events), steers=len(account.steers))
        tally.update(approvals=len(account.answers), summaries=sum(it.get("how") == "summarise" for it in events))
        tally["sub-agents"] += len(oracle.of_type(events, "agent_started"))
        tally["runs resumed after a crash"] += sum(
            it.get("outcome") == "crashed" and "agent" not in it for it in events
        )
    oracle.check_effects((server.traces / "started").read_text(), must, may, provider.spoiled)
    assert not {thread["id"] for thread in await server.insist("GET /api/v1/threads")} & set(users.deleted)
    tally["threads deleted"] = len(users.deleted)

    await server.kill()
    await server.run("storage", "free")
    check_database(disk.save_database())
    facts = sorted(fact["text"] for fact in json.loads(await server.run("memory", "list", "--json")))
    assert facts == sorted(f"Likes the number {job}." for account in users.accounts for job in account.jobs)

    tally.update({"model requests": provider.asked, "commands": len(may), **provider.mishaps})
    print(
        f"\nseed {request.config.getoption('seed')}",
        *(f"{count:8} {name}" for name, count in sorted(tally.items())),
        sep="\n",
    )
    for name in [
        "sub-agents",
        "approvals",
        "summaries",
        "steers",
        "runs resumed after a crash",
        "calls cut off",
        "streams resumed",
        "answers that came too late",
        "threads deleted",
    ]:
        assert tally[name], f"there were no {name}"
    if disk.refusal:
        pytest.skip(f"all passed, but no disk was filled, since no small one can be mounted here: {disk.refusal}")


async def test_a_client_that_stops_reading_holds_up_no_run_and_misses_nothing(server, provider):
    # More bytes than the connection holds, and then more events than the server keeps ready for it.
    replies = iter([("word " * 200_000, [("glob", {"pattern": f"{number}*"}) for number in range(30)]), ("Done.", [])])
    provider.answer, provider.mishap_rate = lambda *_: next(replies), 0
    server.config["models"][0] |= {"context_window": 1_000_000, "stall_timeout_seconds": 240}
    server.config["memory"] = {"enabled": False}
    users, is_stuck, is_done = Users(server, None), asyncio.Event(), asyncio.Event()

    async def pace():
        is_stuck.set()
        await is_done.wait()

    await server.open()
    await server.insist("POST /api/threads", {"thread_id": (account := users.open_account("s")).thread})
    async with asyncio.TaskGroup() as group:
        watcher = group.create_task(users.watch(account, pace))
        await is_stuck.wait()
        await server.do(account.thread, "Say a lot.")
        is_done.set()
        await users.catch_up(account)
        watcher.cancel()
    assert account.seen == await server.journal(account.thread) and not server.tally["streams resumed"]


async def test_an_approval_that_comes_just_after_a_run_has_read_the_inbox_is_acted_on(server, provider):
    replies = iter([("", [("bash", {"command": "touch a"})]), ("Done.", [])])
    provider.answer, provider.mishap_rate = lambda *_: next(replies), 0
    await server.open()
    assert await server.ending(await server.send("t", "Touch it.", no_memory=True)) == "interrupted"
    answer = json.dumps({"type": "answer", "call": "1.1", "answer": {"answer": "once"}})
    with contextlib.closing(sqlite3.connect(server.folder / "home/chital.db", timeout=60)) as database:
        database.execute(
            f"""CREATE TRIGGER late AFTER UPDATE OF first_seq ON runs WHEN (SELECT count(*) FROM runs) = 2
            BEGIN INSERT INTO inbox VALUES (NEW.root, 1, '{answer}'); END"""
        )
    await server.api("POST /api/v1/threads/t/resume", {})
    await server.finish("t", answer=lambda _: asyncio.sleep(0))
    assert len(await server.events("t", "call_finished")) == 1
