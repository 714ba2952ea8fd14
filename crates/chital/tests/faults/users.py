"""Users who work through a server or at the command line, and keep account of all that they are told."""

import asyncio
import contextlib
import itertools
import json
import os
import signal

import jobs
from oracle import Account
from rig import until
from server import IS_FULL, Unacknowledged


def kill(process):
    """Its own `kill` may reap one that has just ended, and lose the exit code."""
    if process.returncode is None:
        with contextlib.suppress(ProcessLookupError):
            os.kill(process.pid, signal.SIGKILL)


def is_step(event):
    return event["type"] == "model_replied" and "agent" not in event


class Users:
    """They begin threads until `is_closing` is set."""

    def __init__(self, server, dice):
        self.server, self.dice, self.tally = server, dice, server.tally
        self.accounts, self.numbers, self.is_closing = [], itertools.count(1), False
        self.deleted = []

    def open_account(self, prefix):
        self.accounts.append(Account(f"{prefix}{len(self.accounts)}"))
        return self.accounts[-1]

    def decide(self):
        is_denied = self.dice.random() < 0.15 or not self.tally["denials given"]
        self.tally["denials given"] += is_denied
        return {"answer": "denied", "reason": "Ask again."} if is_denied else {"answer": "once"}

    async def through_the_server(self, manner):
        """`manner` is how their stream is read: `quick`, `slow`, or `stuck` until the thread is done."""
        while not self.is_closing:
            account, is_done = self.open_account("s"), asyncio.Event()
            pace = {"quick": None, "slow": lambda: asyncio.sleep(0.03), "stuck": is_done.wait}[manner]
            await self.server.insist("POST /api/threads", {"thread_id": account.thread, "if_exists": "do_nothing"})
            async with asyncio.TaskGroup() as group:
                watcher = group.create_task(self.watch(account, pace))
                for _ in range(self.dice.randint(1, 3)):
                    await self.do_job(account)
                    if self.is_closing:
                        break
                is_done.set()
                await self.catch_up(account)
                watcher.cancel()
            self.tally[f"{manner} streams"] += 1

    async def fork_and_delete(self):
        """A fork shares its content with its thread, which must keep all of that when the fork goes."""
        while not self.is_closing:
            await asyncio.sleep(self.dice.uniform(0.2, 1))
            steps = [(it.thread, event["step"]) for it in self.accounts for event in it.seen[-9:] if is_step(event)]
            if steps:
                (thread, step), fork = self.dice.choice(steps), f"d{next(self.numbers)}"
                await self.server.insist(
                    f"POST /api/v1/threads/{thread}/fork", {"at": step - 1, "thread_id": fork}, allowed=[409]
                )
                await self.server.insist(f"DELETE /api/threads/{fork}", allowed=[404])
                self.deleted.append(fork)

    async def catch_up(self, account):
        count = len(await self.server.journal(account.thread))
        await until(lambda: len(account.seen) >= count, 180)

    async def watch(self, account, pace):
        while True:
            path, last = f"/api/v1/threads/{account.thread}/events/stream", len(account.seen)
            async with contextlib.aclosing(self.server.frames(path, last, pace)) as frames:
                async for kind, _, event in frames:
                    if kind == "event":
                        assert event["seq"] == len(account.seen) + 1, "a stream has lost or doubled an event"
                        account.seen.append(event)
            self.tally["streams resumed"] += 1
            await asyncio.sleep(0.02)

    async def updates(self, thread, run):
        """A run's stream in LangGraph's form, to its end."""
        found, last = [], None
        while True:
            path = f"/api/threads/{thread}/runs/{run}/stream?stream_mode=updates"
            async with contextlib.aclosing(self.server.frames(path, last)) as frames:
                async for kind, last, data in frames:
                    if kind == "end":
                        return found
                    found += [data] * (kind == "updates")
            await asyncio.sleep(0.02)

    async def do_job(self, account):
        async def answer(approval):
            """From two windows at once, which do not always agree."""
            await asyncio.gather(give(approval, self.decide()), give(approval, self.decide()))

        async def give(approval, answer):
            with contextlib.suppress(Unacknowledged):
                if await self.server.attempt(f"POST /api/v1/approvals/{approval['id']}", answer, allowed=[404]) is None:
                    self.tally["answers that came too late"] += 1
                    return
                key = approval.get("agent"), approval["call"]
                assert key not in account.answers, f"two answers to {key} were accepted"
                account.answers[key] = answer["answer"]

        async def steer(work):
            """The last one meets the end of the run, or comes after it."""
            while not work.done():
                await asyncio.wait([work], timeout=self.dice.uniform(0, 3))
                text = f"Steer {next(self.numbers)}."
                try:
                    await self.server.attempt(f"POST /api/v1/threads/{account.thread}/steer", {"text": text})
                    account.steers.append(text)
                except Unacknowledged:
                    account.unsure.append(text)

        account.jobs.append(next(self.numbers))
        run = await self.server.hand_over(account.thread, account.jobs[-1])
        async with asyncio.TaskGroup() as group:
            group.create_task(steer(group.create_task(self.server.finish(account.thread, answer))))
            live = run and group.create_task(self.updates(account.thread, run))
        await self.server.finish(account.thread, answer)
        assert not run or live.result() == await self.updates(account.thread, run), "a run's stream was not whole"

    async def command(self, *words, events=None, account=None):
        """Its exit code and its errors. It is killed soon after it has printed so many `events`."""
        process = await self.server.spawn(*words, "--json", stderr=asyncio.subprocess.PIPE)
        try:
            errors = asyncio.create_task(process.stderr.read())
            async for line in process.stdout:
                if account and line.endswith(b"\n"):
                    account.seen.append({key: it for key, it in json.loads(line).items() if key != "thread"})
                    if (events := events - 1) == 0:
                        await asyncio.sleep(self.dice.uniform(0, 0.05))
                        kill(process)
            return await process.wait(), (await errors).decode()
        finally:
            kill(process)

    async def at_the_command_line(self):
        while not self.is_closing:
            account, job = self.open_account("c"), next(self.numbers)
            account.jobs.append(job)
            (upload := self.server.folder / f"in-{job}").write_text(jobs.upload(job))
            words = first = ["run", jobs.request(job), "--thread", account.thread, "--file", str(upload)]
            while True:
                code, errors = await self.command(*words, events=self.dice.randint(1, 25), account=account)
                words = ["resume", account.thread]
                if code == 0:
                    break
                elif code == -9:
                    self.tally["kills of the command line"] += 1
                elif code == 3:
                    await self.answer_at_the_command_line(account)
                elif "no run to resume" in errors or "there is no thread" in errors:
                    words = first
                else:
                    assert code == 1 and (IS_FULL in errors or "No space left on device" in errors), (code, errors)
                    self.tally["commands stopped by a full disk"] += 1
                    await asyncio.sleep(0.3)

    async def answer_at_the_command_line(self, account):
        for approval in await self.server.insist("GET /api/v1/approvals"):
            if approval["thread"] == account.thread:
                answer = self.decide()["answer"]
                code, errors = await self.command("approve" if answer == "once" else "deny", approval["id"])
                assert code == 0 or IS_FULL in errors, errors
                if code == 0:
                    account.answers[approval.get("agent"), approval["call"]] = answer
