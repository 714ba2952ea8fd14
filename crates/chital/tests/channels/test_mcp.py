"""`chital mcp`, driven by the protocol's official Python client."""

import asyncio
import base64
import contextlib
import hashlib
import json
import os
import shlex
import shutil
import signal
import sqlite3
from pathlib import Path

import pytest
from mcp import Client, MCPError, StdioServerParameters, types
from rig import BINARY, bash, call, until
from world import held

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="
OUT = "/mnt/user-data/outputs"
both_versions = pytest.mark.parametrize("mode", ["legacy", "2026-07-28"])


class Caller:
    def __init__(self, client):
        self.client = client

    async def content(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert not result.is_error, result.content
        return result.content

    async def call(self, tool, **arguments):
        return json.loads((await self.content(tool, **arguments))[0].text)

    async def refusal(self, tool, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert result.is_error, result.content
        return result.content[0].text

    async def start(self, task, **more):
        return (await self.call("start_task", task=task, **more))["task_id"]

    async def wait(self, task, status):
        report = await self.call("wait_for_task", task_id=task, seconds=90)
        assert report["status"] == status, report
        return report


@contextlib.asynccontextmanager
async def connected(chital, *flags, **options):
    arguments = ["-c", 'echo $$ > pid; exec "$@"', "sh", BINARY, *chital.arguments("mcp", *flags)]
    server = StdioServerParameters(command="sh", args=arguments, env=chital.env, cwd=chital.folder)
    async with Client(server, **options) as client:
        yield Caller(client)


def results(model):
    return [message["content"].strip() for message in model.requests[-1] if message["role"] == "tool"]


@both_versions
async def test_a_task_is_started_followed_checked_and_fetched(chital, model, mode):
    (chital.folder / "granted").mkdir()
    (chital.folder / "granted/a.txt").write_text("1\n")
    go = asyncio.Event()

    async def add():
        await go.wait()
        return bash(f"cat /mnt/user-data/uploads/* | awk '{{s += $1}} END {{print s}}' > {OUT}/sum.txt")

    todos = call("write_todos", todos=[{"content": "Add them", "status": "completed"}])
    model.scripts["Add"] = [todos, add, "It is 6."]
    files = [
        {"path": str(chital.folder / "granted/a.txt")},
        {"name": "b.txt", "text": "2\n"},
        {"name": "c.txt", "base64": base64.b64encode(b"3\n").decode()},
    ]
    async with connected(chital, "--files", "granted", "--out", "out", mode=mode) as caller:
        tools = {tool.name: tool for tool in (await caller.client.list_tools()).tools}
        assert len(tools) == 8 and str(chital.folder / "granted") in tools["start_task"].description
        assert "$ref" not in json.dumps([tool.input_schema for tool in tools.values()])
        task = await caller.start("Add", files=files, expect=["sum.txt"], checks=[f"grep -x 6 {OUT}/sum.txt"])
        await until(lambda: len(model.requests) == 2)
        report = await caller.call("wait_for_task", task_id=task, seconds=1)
        assert (report["status"], report["plan"]) == ("working", ["[x] Add them"])

        notes = []

        async def note(progress, total, message):
            notes.append(message)

        asyncio.get_running_loop().call_later(1, go.set)
        result = await caller.client.call_tool("wait_for_task", {"task_id": task}, progress_callback=note)
        report, digest = result.structured_content, hashlib.sha256(b"6\n").hexdigest()
        assert (report["status"], report["answer"]) == ("done", "It is 6.") and notes
        assert report["receipt"]["files"] == [{"path": "outputs/sum.txt", "size": 2, "sha256": digest}]
        assert [check["passed"] for check in report["receipt"]["checks"]] == [True, True]
        assert (await caller.content("read_task_file", task_id=task, path="outputs/sum.txt"))[1].text == "6\n"
        (listed,) = (await caller.call("list_tasks"))["tasks"]
        assert (listed["task_id"], listed["status"], listed["title"]) == (task, "done", "Add")
        assert report["outputs_copied_to"] == str(chital.folder / "out" / task)
        assert (chital.folder / "out" / task / "sum.txt").read_text() == "6\n"
        (chital.folder / "out" / task / "sum.txt").write_text("edited")
        await caller.wait(task, "done")
        assert (chital.folder / "out" / task / "sum.txt").read_text() == "edited"


async def test_files_come_as_text_images_or_base64_in_pages(chital, model):
    text, binary, answer = "鹿a" * 30_000, bytes(range(256)) * 300, "长" * 20_000
    script = f"""cd {OUT}; echo {PNG} | base64 -d > dot.png; ln -s {chital.folder}/test.json link; mkdir many
python3 -c "
open('long.txt', 'w', encoding='utf-8').write('\\u9e7fa' * 30000)
open('data.bin', 'wb').write(bytes(range(256)) * 300)
open('large.txt', 'w').write('x' * 1100000 + 'end')
for n in range(205): open(f'many/{{n}}', 'w')"
"""
    chital.config["snapshots"] = {"max_file_mb": 1}
    model.scripts["Make"] = [bash(script), answer]
    async with connected(chital) as caller:
        task = await caller.start("Make")
        report = await caller.wait(task, "done")

        async def pages(path, offset=0, **more):
            heading, page = await caller.content("read_task_file", task_id=task, path=path, offset=offset, **more)
            _, found, offset = heading.text.partition("Next offset: ")
            return [page, *(await pages(path, int(offset), **more) if found else [])]

        assert "".join(page.text for page in await pages(f"{OUT}/long.txt", limit=40_001)) == text
        assert b"".join(base64.b64decode(page.resource.blob) for page in await pages("outputs/data.bin")) == binary
        assert [(it.mime_type, it.data) for it in await pages("outputs/dot.png")] == [("image/png", PNG)]
        assert (await pages("outputs/dot.png", base64=True))[0].resource.blob == PNG
        assert (await pages("outputs/large.txt", 1_100_000))[0].text == "end"
        assert report["answer"] + (await pages("answer", report["rest_of_answer"]["offset"]))[0].text == answer

        first = await caller.call("list_task_files", task_id=task, folder="outputs/many")
        rest = await caller.call("list_task_files", task_id=task, folder="outputs/many", offset=first["next_offset"])
        assert (len(first["files"]), len(rest["files"]), "next_offset" in rest) == (200, 5, False)
        for arguments, words in [
            ({"path": "outputs/link"}, "not followed"),
            ({"path": "outputs/many"}, "is a folder"),
            ({"path": "outputs/../../../../test.json"}, "has no file"),
            ({"path": "outputs/dot.png", "offset": 10**15}, "past the end"),
            ({"path": "outputs/dot.png", "limit": 10**9}, "`limit` is"),
        ]:
            assert words in await caller.refusal("read_task_file", task_id=task, **arguments)


async def test_questions_steering_follow_ups_and_budgets(chital, model):
    go = asyncio.Event()

    async def slow():
        await go.wait()
        return bash("true")

    model.scripts = {
        "Ask": [call("ask_clarification", question="Which?", options=["Red", "Blue"])],
        "Blue, please": [slow],
        "Darker": ["Navy."],
        "Audit": ["BLOCKED: I need the ledger."],
        "Loop": [bash(f"echo {number}") for number in range(4)],
    }
    async with connected(chital, "--max-steps", "3") as caller:
        task = await caller.start("Ask")
        assert (await caller.wait(task, "needs_answer"))["question"]["options"] == ["Red", "Blue"]
        await caller.call("send_message", task_id=task, message="Blue, please")
        await until(lambda: len(model.requests) == 2)
        assert "only with a plain" in await caller.refusal("send_message", task_id=task, message="x", expect=["a"])
        await caller.call("send_message", task_id=task, message="Darker")
        go.set()
        assert (await caller.wait(task, "done"))["answer"] == "Navy."

        await caller.call("send_message", task_id=task, message="Loop")
        await caller.wait(task, "paused")
        await caller.call("send_message", task_id=task)
        assert (await caller.wait(task, "done"))["answer"] == "Done."

    async with connected(chital) as caller:
        failing = await caller.start("Nothing", expect=["missing.md"])
        assert not (await caller.wait(failing, "failed"))["receipt"]["checks"][0]["passed"]
        assert "I need the ledger." in json.dumps(await caller.wait(await caller.start("Audit"), "blocked"))


async def test_a_task_keeps_the_effort_that_its_caller_gave_it(chital, model):
    async with connected(chital, "--effort", "low") as caller:
        task = await caller.start("One")
        await caller.wait(task, "done")
        for more in [{"effort": "high"}, {}, {"effort": "default"}]:
            await caller.call("send_message", task_id=task, message="More", **more)
            await caller.wait(task, "done")
        assert model.efforts == ["low", "high", "high", None]
        assert "not a level" in await caller.refusal("start_task", task="Two", effort="hard")


@both_versions
async def test_the_person_allows_and_denies_through_elicitation(chital, model, mode):
    chital.config["permissions"] = {"execution": {"ask": ["echo *"]}}
    model.scripts["Go"] = [bash(f"echo {word}") for word in ["one", "two", "three"]]
    asked = []
    answers = [
        types.ElicitResult(action="cancel"),
        types.ElicitResult(action="accept", content={}),
        types.ElicitResult(action="accept", content={"decision": "Allow once"}),
        types.ElicitResult(action="accept", content={"decision": "Deny", "reason": "not that"}),
        types.ElicitResult(action="decline"),
    ]

    async def person(context, params):
        asked.append(params.message)
        return answers.pop(0)

    async with connected(chital, mode=mode, elicitation_callback=person) as caller:
        task = await caller.start("Go")
        await caller.wait(task, "needs_approval")
        await caller.wait(task, "needs_approval")
        await caller.wait(task, "done")
    assert not answers and "command: echo one" in asked[0] and "command: echo three" in asked[4]
    one, two, three = results(model)
    assert one == "one" and "not that" in two and three != "three"


async def test_without_elicitation_only_the_command_line_approves(chital, model):
    chital.config["permissions"] = {"execution": {"ask": ["echo *"]}}
    model.scripts["Go"] = [bash("echo one"), bash("echo two")]

    async def never(context, params):
        raise AssertionError("it asked")

    async with connected(chital, "--no-elicitation", elicitation_callback=never) as caller:
        assert "do not let a check" in await caller.refusal("start_task", task="Go", checks=["true && echo x"])
        task = await caller.start("Go")
        (approval,) = (await caller.wait(task, "needs_approval"))["approvals"]
        assert "unknown field" in await caller.refusal("wait_for_task", task_id=task, decision="Allow once")
        assert (await caller.call("send_message", task_id=task))["status"] == "needs_approval"
        await chital.run(*shlex.split(approval["to_approve"])[1:3])
        await until(lambda: len(model.requests) == 2)
        (approval,) = (await caller.wait(task, "needs_approval"))["approvals"]
    await chital.run(*shlex.split(approval["to_deny"])[1:3], "--reason", "not that")
    async with connected(chital) as caller:
        await caller.wait(task, "done")
    assert results(model)[0] == "one" and "not that" in results(model)[1]


async def test_a_sub_agents_approval_and_question_reach_the_caller(chital, model):
    chital.config["permissions"] = {"execution": {"ask": ["echo *"]}}
    model.scripts = {
        "Delegate": [call("task", description="help", prompt="Help out", subagent_type="general-purpose"), "Relayed."],
        "Help out": [bash("echo helped"), call("ask_clarification", question="Which?"), "Helped."],
    }
    async with connected(chital) as caller:
        task = await caller.start("Delegate")
        (approval,) = (await caller.wait(task, "needs_approval"))["approvals"]
        await chital.run(*shlex.split(approval["to_approve"])[1:3])
        assert (await caller.wait(task, "needs_answer"))["question"] == {"from": "a1", "question": "Which?"}
        await caller.call("send_message", task_id=task, message="That one")
        assert (await caller.wait(task, "done"))["answer"] == "Relayed."
    assert "That one" in json.dumps(model.requests[-2])


@both_versions
async def test_a_new_host_is_put_to_the_person_while_the_task_works(chital, model, mode):
    chital.config["permissions"] = {"network": {"ask": ["127.0.0.1"]}}
    model.scripts["Go"] = [bash(f"curl -s --noproxy '' -o /dev/null -w '%{{http_code}}' http://{model.host}/")]
    asked = []

    async def person(context, params):
        asked.append(params.message)
        return types.ElicitResult(action="accept", content={"decision": "Allow once"})

    async with connected(chital, mode=mode, elicitation_callback=person) as caller:
        await caller.wait(await caller.start("Go"), "done")
    assert len(asked) == 1 and "127.0.0.1" in asked[0] and results(model) == ["404"]

    async with connected(chital, mode=mode) as caller:
        task = await caller.start("Go")
        (approval,) = (await caller.wait(task, "working"))["approvals"]
        await chital.run(*shlex.split(approval["to_deny"])[1:3])
        assert "approvals" not in await caller.wait(task, "done")
    assert results(model)[0].startswith("403")


async def test_a_call_that_is_repeated_with_its_key_happens_once(chital, model):
    go = asyncio.Event()

    async def slow():
        await go.wait()
        return bash("ls /mnt/user-data/uploads")

    model.scripts["List"] = [slow]
    start = {"files": [{"name": "a.txt", "text": "a"}], "idempotency_key": "start"}
    async with connected(chital) as caller:
        task, again = await asyncio.gather(caller.start("List", **start), caller.start("List", **start))
        assert task == again
        assert "another request" in await caller.refusal("start_task", task="Other", **start)
        await until(lambda: model.requests)
        steer = {"task_id": task, "message": "Briefly", "idempotency_key": "steer"}
        await caller.call("send_message", **steer)
        go.set()
        await caller.wait(task, "done")
        assert results(model) == ["a.txt"]
        more = {"task_id": task, "message": "Thanks", "idempotency_key": "more"}
        await caller.call("send_message", **more)
        await caller.call("send_message", **more)
        await caller.wait(task, "done")
    requests = len(model.requests)
    async with connected(chital) as caller:
        assert await caller.start("List", **start) == task
        for sent in [steer, more]:
            assert (await caller.call("send_message", **sent))["status"] == "done"
        assert (await caller.call("list_tasks"))["total"] == 1
    conversation = json.dumps(model.requests[-1][1:])
    assert (len(model.requests), conversation.count("Briefly"), conversation.count("Thanks")) == (requests, 1, 1)


async def test_tasks_that_the_first_release_left_go_on(chital, model):
    shutil.unpack_archive(Path(__file__).parents[1] / "homes/0.1/home.tar.gz", chital.folder)
    order = {"message": "Write", "contract": {"expect": ["a.txt"]}, "uploads": [], "after": 0}
    notes = {
        "ordered": {"given": {}, "folders": [], "order": order, "ending": None},
        "withdrawn": {"given": {}, "folders": [], "order": None, "ending": [0, {"outcome": "cancelled"}]},
    }
    with contextlib.closing(sqlite3.connect(chital.folder / "home/chital.db")) as old, old:
        for key, (name, note) in enumerate(notes.items(), 1000):
            thread = "INSERT INTO threads (key, owner, id, created_at, status) VALUES (?, 'default', ?, 1, 'idle')"
            old.execute(thread, (key, name))
            old.execute(
                "INSERT INTO notes VALUES ('default', 'mcp_task', ?, ?, NULL, ?)", (name, key, json.dumps(note))
            )
    model.scripts["Write"] = [bash(f"echo a > {OUT}/a.txt")]
    async with connected(chital) as caller:
        assert (await caller.wait("ordered", "done"))["receipt"]["checks"][0]["passed"]
        await caller.wait("withdrawn", "cancelled")
    assert len(model.requests) == 2


async def test_cancelling_ends_a_command_and_lasts(chital, model):
    model.scripts["Slow"] = [bash("sleep 600")]
    async with connected(chital) as caller:
        task = await caller.start("Slow")

        async def is_sleeping():
            return "sleep 600" in str(await caller.call("wait_for_task", task_id=task, seconds=0))

        await until(is_sleeping)
        assert (await asyncio.wait_for(caller.call("cancel_task", task_id=task), 20))["status"] == "cancelled"
        early = await caller.start("Slow")
        assert (await caller.call("cancel_task", task_id=early))["status"] == "cancelled"
    async with connected(chital) as caller:
        assert [it["status"] for it in (await caller.call("list_tasks"))["tasks"]] == ["cancelled"] * 2
        await caller.call("send_message", task_id=task, message="Something else")
        model.scripts.clear()
        await caller.wait(task, "done")


async def test_a_pause_keeps_the_queue_with_its_files_and_lasts(chital, model):
    reply, release = held("Painted.")
    model.scripts = {"Paint": [reply], "Read": [bash("cat /mnt/user-data/uploads/*"), "Read."]}
    async with connected(chital) as caller:
        task = await caller.start("Paint")
        await until(lambda: model.requests)
        assert "needs a `message`" in await caller.refusal("send_message", task_id=task, queue=True)
        later = {"message": "Read it", "files": [{"name": "a", "text": "a"}], "queue": True, "idempotency_key": "k"}
        await caller.call("send_message", task_id=task, **later)
        await caller.call("send_message", task_id=task, **later)
        assert "is at work" in await caller.refusal("rewind_task", task_id=task, to_step=0)
        report = await caller.call("cancel_task", task_id=task, pause=True)
        assert (report["status"], report["queued"]) == ("paused", ["Read it"])
        assert "nothing was queued" in await caller.refusal("send_message", task_id=task, message="x", queue=True)
        early = await caller.start("Paint")
        assert (await caller.call("cancel_task", task_id=early, pause=True))["status"] == "paused"
    release.set()
    async with connected(chital) as caller:
        for paused, answer in [(early, "Painted."), (task, "Read.")]:
            await caller.wait(paused, "paused")
            await caller.call("send_message", task_id=paused)
            assert (await caller.wait(paused, "done"))["answer"] == answer
        assert results(model) == ["a"]

        assert "no step 9" in await caller.refusal("rewind_task", task_id=task, to_step=9)
        report = await caller.call("rewind_task", task_id=task, to_step=2)
        assert (report["status"], report["steps"]) == ("rewound", 2)
        await caller.call("send_message", task_id=task)
        assert (await caller.wait(task, "done"))["answer"] == "Read."


async def test_a_task_goes_on_after_its_resume_on_the_command_line_was_killed(chital, model):
    reply, release = held("Painted.")
    model.scripts["Paint"] = [reply]

    async def resume_and_kill():
        requests = len(model.requests)
        process = await chital.spawn("resume", task)
        await until(lambda: len(model.requests) > requests)
        process.kill()
        await process.wait()

    async with connected(chital) as caller:
        task = await caller.start("Paint")
        await until(lambda: model.requests)
        await caller.call("cancel_task", task_id=task, pause=True)
        await resume_and_kill()
        assert (await caller.call("wait_for_task", task_id=task, seconds=0))["status"] == "working"
        await until(lambda: len(model.requests) == 3)
        assert (await caller.call("cancel_task", task_id=task, pause=True))["status"] == "paused"
    await resume_and_kill()
    release.set()
    async with connected(chital) as caller:
        await until(lambda: len(model.requests) == 5)
        assert (await caller.wait(task, "done"))["answer"] == "Painted."


@pytest.mark.parametrize("end", ["kill", "exit"])
async def test_a_later_server_goes_on_with_every_task(chital, model, end):
    reply, go = held("Counted.")
    model.scripts["Count"] = [bash(f"cat /mnt/user-data/uploads/* >> {OUT}/count.txt"), reply]
    async with connected(chital) as caller:
        # One more than run at once, so that the last has not begun.
        tasks = [await caller.start("Count", files=[{"name": "n", "text": f"{n}\n"}]) for n in range(9)]
        await until(lambda: len(model.requests) == 16)
        if end == "kill":
            os.kill(int((chital.folder / "pid").read_text()), signal.SIGKILL)
    go.set()
    async with connected(chital) as caller, connected(chital) as second:
        await until(lambda: len(model.requests) >= 26)
        for number, task in enumerate(tasks):
            assert (await second.wait(task, "done"))["answer"] == "Counted."
            page = await caller.content("read_task_file", task_id=task, path="outputs/count.txt")
            assert page[1].text == f"{number}\n"
    assert len(model.requests) == 26


async def test_the_caller_gets_only_what_was_granted(chital, model):
    granted = chital.folder / "granted"
    granted.mkdir()
    (granted / "a.txt").write_text("a")
    (chital.folder / "private.txt").write_text("private")
    (granted / "link").symlink_to(chital.folder / "private.txt")
    await chital.run("memory", "add", "The user's cat is called Miso", "--category", "preference")
    await chital.run("run", "The user's own", "--thread", "own")
    assert "Miso" in json.dumps(model.requests[-1])

    async with connected(chital, "--files", "granted") as caller:
        for path in ["private.txt", "granted/link", "granted/../private.txt", "granted/missing", "granted"]:
            refusal = await caller.refusal("start_task", task="x", files=[{"path": str(chital.folder / path)}])
            assert "not a file that you may attach" in refusal
        assert "no task `own`" in await caller.refusal("wait_for_task", task_id="own")
        with_file, bare = await caller.start("x", files=[{"path": str(granted / "a.txt")}]), await caller.start("y")
        await caller.wait(with_file, "done")
        await caller.wait(bare, "done")
        assert "Miso" not in json.dumps(model.requests[1:])
        assert "no task `own`" in await caller.refusal("start_task", task="See @thread:own")
        assert "no task `own`" in await caller.refusal("send_message", task_id=bare, message="See @thread:own")
        informed = await caller.start(f"See @thread:{with_file}")
        await caller.wait(informed, "done")
        assert "uploads/a.txt" in json.dumps(model.requests[-1])

    async with connected(chital) as caller:
        assert "no task" in await caller.refusal("wait_for_task", task_id=informed)

    model.scripts["Read"] = [bash("cat /mnt/data/a.txt")]
    async with connected(chital, "--files", ".", "--mount", "granted:/mnt/data") as caller:
        for path in ["test.json", "home/chital.db"]:
            refusal = await caller.refusal("start_task", task="x", files=[{"path": str(chital.folder / path)}])
            assert "not a file that you may attach" in refusal
        mounted = await caller.start("Read")
        await caller.wait(mounted, "done")
        assert results(model) == ["a"]

    async with connected(chital) as caller:
        assert [it["task_id"] for it in (await caller.call("list_tasks"))["tasks"]] == [bare]
        assert "no task" in await caller.refusal("send_message", task_id=mounted, message="Read")
    assert len(json.loads(await chital.run("threads", "--json"))) == 5


async def test_a_task_in_a_project_is_only_for_a_caller_that_is_granted_it(chital, model):
    await chital.run("project", "create", "legal", "--instructions", "Cite the clause.")
    async with connected(chital) as caller:
        bare, moved = await caller.start("x"), await caller.start("y")
        await caller.wait(bare, "done")
        await caller.wait(moved, "done")
    await chital.run("project", "move", moved, "legal")
    async with connected(chital, "--project", "legal") as caller:
        inside = await caller.start("z")
        await caller.wait(inside, "done")
        assert "Cite the clause." in json.dumps(model.requests[-1])
        assert "a project that" in await caller.refusal("send_message", task_id=bare, message=f"See @thread:{inside}")
    async with connected(chital) as caller:
        assert [it["task_id"] for it in (await caller.call("list_tasks"))["tasks"]] == [bare]
        for task in [inside, moved]:
            assert "no task" in await caller.refusal("send_message", task_id=task, message="Read")


async def test_bad_calls_get_clear_errors(chital):
    async with connected(chital) as caller:
        for tool, arguments, words in [
            ("start_task", {}, "missing field `task`"),
            ("start_task", {"task": " "}, "empty"),
            ("start_task", {"task": "x" * 4_000_001}, "at most 4.0 MB"),
            ("start_task", {"task": "x", "expect": "a.md"}, "expect: invalid type"),
            ("start_task", {"task": "x", "expect": ["../a"]}, "cannot be expected"),
            ("start_task", {"task": "x", "answer_schema": {"type": 7}}, "chema"),
            ("start_task", {"task": "x", "files": [{"name": "a"}]}, "Each file has"),
            ("start_task", {"task": "x", "files": [{"name": "..", "text": ""}]}, "not a file's name"),
            ("start_task", {"task": "x", "files": [{"name": "a", "base64": "%"}]}, "not base64"),
            ("start_task", {"task": "x", "files": [{"name": "a", "text": ""}] * 101}, "at most 100 files"),
            ("wait_for_task", {"task_id": "a", "seconds": 601}, "at most 600"),
            ("cancel_task", {"task_id": "../鹿"}, "no task"),
            ("list_tasks", {"offset": -1}, "offset"),
        ]:
            assert words in await caller.refusal(tool, **arguments)
        with pytest.raises(MCPError, match="no tool `approve`"):
            await caller.client.call_tool("approve", {})
        assert await caller.call("list_tasks") == {"tasks": [], "total": 0}
    assert "for --files" in await chital.run("mcp", "--files", "missing", code=2)
    assert await chital.run("mcp") == ""
