"""What holds on every platform."""

import asyncio
import base64
import hashlib
import itertools
import json
from datetime import UTC, datetime, timedelta

import pytest
from fakes.base import Place
from fakes.dingtalk import DingTalk, DingTalkWithCards
from fakes.discord import Discord
from fakes.feishu import Feishu
from fakes.slack import Slack
from fakes.telegram import Telegram
from fakes.wecom import WeCom
from rig import bash, call, until
from world import ANN, EMAIL, TEAM, held

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
CSV = "地区,销量\r\n华东,12\r\n".encode("gbk")
UPLOADS, OUTPUTS = "/mnt/user-data/uploads", "/mnt/user-data/outputs"


@pytest.fixture(
    params=[Feishu, Slack, WeCom, Telegram, DingTalk, DingTalkWithCards, Discord],
    ids=lambda fake: fake.__name__.lower(),
)
def platform(request):
    return request.param


def times_said(world, words):
    """How often the model's last request has these words from the user."""
    return sum(words in json.dumps(it["content"]) for it in world.model.requests[-1] if it["role"] == "user")


async def test_a_task_with_files_gives_one_thread_and_its_files_come_back(world):
    work = f"cd {UPLOADS}; cp 销售.csv {OUTPUTS}/报告.csv; cp *.png {OUTPUTS}/chart.png; cat 销售.csv *.png | sha256sum"
    world.model.scripts = {"Compare": [bash(work), "Here is the report."], "Thanks": ["You are welcome."]}
    await world.start()
    await world.fake.say("ann", ANN, "Compare the regions")
    await world.fake.say("ann", ANN, file=("销售.csv", CSV))
    await world.fake.say("ann", ANN, file=("photo.png", PNG))
    await world.ask("Thanks a lot", "You are welcome.")

    assert hashlib.sha256(CSV + PNG).hexdigest() in json.dumps(world.model.requests[-1])
    assert [message.place for message in world.shown("Here is the report.")] == [ANN]
    files = {file.content: file for file in world.fake.files}
    assert (len(world.fake.files), files[CSV].name, files[CSV].is_image) == (2, "报告.csv", False)
    assert (files[PNG].is_image, files[PNG].place) == (True, ANN)
    assert len(await world.api("POST /api/threads/search", {})) == 1


async def test_a_stranger_is_turned_away_until_a_code_connects_them_once(world):
    await world.start()
    assert world.fake.id_of("eve") in (await world.ask("Do my homework", "not connected", "eve")).text
    await world.ask("/connect 0000-0000-0000", "code is wrong", "eve")
    code = (await world.api("POST /api/v1/channels/codes"))["code"]
    await world.ask(f"/connect {code}", "Connected.", "eve")
    await world.ask(f"/connect {code}", "code is wrong", "bob")
    assert world.model.requests == []

    await world.ask("Say something", "Done.", "eve")
    listed = await world.api("GET /api/v1/channels")
    assert [(it["sender"], it["user"]) for it in listed["senders"]] == [(world.fake.id_of("eve"), EMAIL)]
    assert [it["connection"]["state"] for it in listed["channels"]] == ["connected"]
    assert len(await world.api("POST /api/threads/search", {})) == 1


async def test_a_redelivered_message_runs_once_even_after_a_kill(world):
    await world.start()
    event = await world.fake.say("ann", ANN, "Count to one")
    await world.sees("Done.")
    for is_killed in [False, True]:
        await asyncio.wait_for(event.acknowledged.wait(), 60)
        await world.settle()
        if is_killed:
            await asyncio.sleep(0.5)
            await world.kill()
            await world.start()
        await world.fake.redeliver(event)
    await asyncio.wait_for(event.acknowledged.wait(), 60)
    await world.settle()
    assert (len(world.model.requests), len(world.shown("Done."))) == (1, 1)


async def test_an_acknowledged_message_and_its_result_outlive_kills(world):
    reply, release = held("The long job is over.")
    world.model.scripts = {"long job": [bash(f"echo once >> {OUTPUTS}/log.txt"), reply]}
    await world.start()
    event = await world.fake.say("ann", ANN, "Do the long job")
    await asyncio.wait_for(event.acknowledged.wait(), 60)
    await world.kill()

    await world.start()
    await until(lambda: any(messages[-1]["role"] == "tool" for messages in world.model.requests))
    await until(lambda: world.fake.messages)
    await asyncio.sleep(0.5)
    await world.kill()

    await world.start()
    world.fake.troubles = ["outage"] * 1000
    release.set()
    await until(lambda: "run ended" in world.log() and len(world.fake.troubles) < 1000)
    await world.kill()
    assert world.shown("The long job is over.") == []

    world.fake.troubles = []
    await world.start()
    await until(lambda: world.fake.files)
    await world.settle()
    assert (len(world.shown("The long job is over.")), [file.content for file in world.fake.files]) == (1, [b"once\n"])
    assert times_said(world, "Do the long job") == 1


async def test_a_dropped_connection_comes_back_and_misses_nothing(world):
    world.model.scripts = {"first": ["One."], "second": ["Two."]}
    await world.start()
    await world.ask("The first task", "One.")
    await world.fake.drop()
    await world.ask("The second task", "Two.")
    assert (len(world.model.requests), len(world.shown("One."))) == (2, 1)


async def test_a_rate_limit_and_an_outage_are_waited_out_in_order(world):
    await world.start()
    world.fake.troubles = ["limit", "outage", "limit"]
    await world.fake.say("ann", ANN, "/new")
    await world.ask("/stop", "Nothing is running")
    assert [message.text.split()[0] for message in world.fake.messages] == ["A", "Nothing"]
    assert world.fake.troubles == []


async def test_a_long_reply_is_split_and_a_very_long_one_is_a_file(world):
    limit = world.fake.max_letters
    lines = [f"第{number}行 😀 <&> value_{number}" for number in range(limit // 20)]
    huge = "word " * (2 * limit + 1000)
    world.model.scripts = {
        "letters": ["q" * (limit + 1)],
        "listing": ["```\n" + "\n".join(lines) + "\n```"],
        "huge": [huge],
    }
    await world.start()
    for task in ["Write letters", "Write a listing", "Write a huge text"]:
        await world.fake.say("ann", ANN, task)
    await world.sees("The whole is in the file")

    parts = world.shown("q" * 20) + [message for message in world.fake.messages if message.text.strip("q") == ""]
    parts = {message.id: message.text for message in parts}
    assert (len(parts) > 1, "".join(parts.values())) == (True, "q" * (limit + 1))
    shown = [line for message in world.shown("value_") for code in message.code for line in code.splitlines()]
    assert [line for line in shown if line] == lines
    assert [(file.name, file.content.decode().strip()) for file in world.fake.files] == [("message.md", huge.strip())]


async def test_markup_is_the_platforms_own_and_text_stays_text(world):
    plain = r"a < b & c &amp;lt; \<b\> @everyone \<!channel\> \<@U1\> \<at id=all\>\</at\> \*x\* \[y\](z) 2_3_4"
    rich = "**Bold** and `a<b` and [a link](https://example.com/a?b=1&c=2) ![pixel](https://example.com/p.png)"
    world.model.scripts = {"markup": [f"{plain}\n\n{rich}\n\n<script>alert(1)</script>"]}
    await world.start()
    message = await world.ask("Show markup: 1 < 2 & 3 > 2", "Bold")
    assert times_said(world, "Show markup: 1 < 2 & 3 > 2") == 1
    # Where a platform has no escapes, a character without width keeps its markup from acting.
    text = message.text.replace("\u200b", "").replace("\u2060", "").replace("\u200d", "")
    assert "a < b & c &lt; <b> @everyone <!channel> <@U1> <at id=all></at> *x* [y](z) 2_3_4" in text
    assert "<script>alert(1)</script>" in text
    # WeCom can show a star only as code.
    assert (message.bold, [code for code in message.code if code != "*"]) == (["Bold"], ["a<b"])
    assert message.links == ["https://example.com/a?b=1&c=2", "https://example.com/p.png"]


async def test_progress_is_one_message_that_is_edited_at_the_platforms_pace(world):
    async def deltas():
        for _ in range(1000):
            await asyncio.sleep(0.003)
            yield "z"
        await until(lambda: not world.fake.can_edit or any(it.edits and "zzz" in it.text for it in world.fake.messages))

    todos = call("write_todos", todos=[{"content": "Read the data", "status": "completed"}])
    reply, release = held(deltas())
    world.model.scripts = {"slowly": [todos, reply]}
    await world.start()
    await world.fake.say("ann", ANN, "Write slowly")
    await until(lambda: world.fake.messages)
    release.set()
    await world.sees("z" * 1000)
    progress, _ = world.fake.messages
    if world.fake.can_edit:
        await until(lambda: "Done · 2 steps" in progress.text)
        assert any("✓ Read the data" in text for _, text in progress.edits)
        times = [progress.sent_at, *(at for at, _ in progress.edits)]
        assert min(later - earlier for earlier, later in itertools.pairwise(times)) > 0.95 * world.fake.edit_pause


async def test_only_its_owner_answers_an_approval_and_only_once(world):
    world.model.scripts = {"Publish": [bash("touch a && echo allowed"), bash("touch b"), "Published."]}
    await world.start()
    asked = await world.ask("Publish the site", "May I run bash?", place=TEAM)
    assert "touch a && echo allowed" in asked.text
    await world.answer("bob", asked, "Approve", "/approve")
    await world.sees("Only the one who gave a task")
    await world.answer("eve", asked, "Approve", "/approve")
    await world.sees("not connected")
    assert len(world.model.requests) == 1

    await world.kill()
    await world.start()
    await world.answer("ann", asked, "Approve", "/approve")
    second = await world.sees("touch b")
    await world.answer("ann", asked, "Approve", "/approve")
    await world.sees("no longer waits")
    await world.answer("ann", second, "Deny", "/deny")
    assert (await world.sees("Published.")).place == asked.place
    first_result, second_result = (it["content"] for it in world.model.requests[-1] if it["role"] == "tool")
    assert "allowed" in first_result and "denied" in second_result


async def test_a_question_is_answered_by_a_button_or_in_words(world):
    question = call("ask_clarification", question="Which format?", options=["PDF", "Word 文档"])
    world.model.scripts = {"report": [question], "Word": [call("ask_clarification", question="How long?")]}
    await world.start()
    asked = await world.ask("Write a report", "Which format?")
    if world.fake.has_buttons:
        await world.fake.press("ann", asked, "2. Word 文档")
    else:
        await world.fake.say("ann", ANN, "Word 文档")
    await world.sees("How long?")
    world.model.scripts = {}
    await world.ask("Two pages", "Done.")
    assert "Two pages" in json.dumps(world.model.requests[-1][-2:])


async def test_a_group_gets_no_private_memory_and_is_not_overheard(world):
    await world.chital.run("memory", "add", "Ann's salary is 9000 crowns", "--user", EMAIL)
    await world.start()
    await world.api("PUT /api/user-profile", {"content": "I keep bees."})
    await world.ask("What is my salary?", "Done.")
    assert "9000" in json.dumps(world.model.requests) and "bees" in json.dumps(world.model.requests)
    await world.ask("/memory", "9000")
    [private] = await world.api("POST /api/threads/search", {})

    world.model.requests.clear()
    if world.fake.overhears:
        await world.fake.say("ann", TEAM, "Lunch, anyone?", is_addressed=False)
    answer = await world.ask("What is my salary?", "Done.", place=TEAM)
    await world.ask("/memory", "Memory is private", place=answer.place)
    [shared] = [it for it in await world.api("POST /api/threads/search", {}) if it["thread_id"] != private["thread_id"]]
    await world.api(f"POST /api/v1/threads/{shared['thread_id']}/messages", {"text": "My salary, in the browser?"})
    await until(lambda: len(world.model.requests) == 2)
    await world.settle(place=answer.place)
    assert answer.place.chat == "team" and len(world.shown("Done.")) == 2
    assert not any(secret in json.dumps(world.model.requests) for secret in ["9000", "bees", "Lunch"])


async def test_each_topic_has_its_thread(world):
    if not world.fake.has_topics:
        pytest.skip("the platform has no topics")
    await world.start()
    for topic, text in [("one", "First in one"), ("two", "First in two"), ("one", "Second in one")]:
        place = Place("team", is_group=True, topic=topic)
        assert (await world.ask(text, "Done.", place=place)).place == place
    assert (times_said(world, "First in one"), times_said(world, "First in two")) == (1, 0)


async def test_a_schedule_that_was_made_in_a_chat_reports_there(world):
    later = (datetime.now(UTC) + timedelta(days=1)).isoformat()
    schedule = call("schedule", action="create", prompt="Digest the news", at=later, timezone="UTC")
    world.model.scripts = {"Remind": [schedule, "It is set."], "Digest": ["All is quiet."]}
    await world.start()
    await world.answer("ann", await world.ask("Remind me tomorrow", "May I run schedule?"), "Approve", "/approve")
    await world.sees("It is set.")
    await world.settle()
    await world.kill()
    await world.start()
    [schedule] = await world.api("GET /api/scheduled-tasks")
    await world.api(f"POST /api/scheduled-tasks/{schedule['id']}/trigger")
    report = await world.sees("All is quiet.")
    assert (report.place, "Digest the news" in report.text) == (ANN, True)


async def test_doctor_and_the_server_say_whether_the_keys_are_right(world):
    async def finding(code):
        findings = json.loads(await world.chital.run("doctor", "--json", code=code))
        return next(it for it in findings if it["check"] == f"channel {world.fake.name}")

    async def has_failed():
        [channel] = (await world.api("GET /api/v1/channels"))["channels"]
        return channel["connection"] and channel["connection"]["state"] == "failed" and channel

    assert (await finding(0))["status"] == "ok"
    world.channel |= world.fake.config(is_right=False)
    failure = await finding(1)
    await world.start(connects=False)
    told = json.dumps([failure, await until(has_failed), world.log()])
    assert failure["status"] == "failed"
    assert [key for key, value in world.channel.items() if key.endswith(("token", "secret")) and value in told] == []
