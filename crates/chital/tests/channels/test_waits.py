"""What a chat hears of a run that sleeps, and of a schedule that keeps failing."""

import pytest
from fakes.telegram import Telegram
from rig import call, until
from world import ANN


@pytest.fixture
def platform():
    return Telegram


async def test_a_chat_hears_of_a_wait_and_of_its_result_and_can_stop_one(world):
    world.model.scripts = {
        "Nap": [call("wait", seconds=1, reason="A short nap"), "Rested."],
        "Hibernate": [call("wait", seconds=86400, reason="Until spring")],
    }
    await world.start()
    await world.ask("Nap", "A short nap")
    assert (await world.sees("Rested.")).place == ANN
    await world.ask("Hibernate", "Until spring")
    await world.ask("/status", "Waiting for a time or an event")
    await world.fake.say("ann", ANN, "/new")
    await world.ask("/stop", "Stopped.")
    assert [thread["status"] for thread in await world.api("GET /api/v1/threads")] == ["cancelled"]


async def test_a_schedule_that_keeps_failing_says_that_it_has_paused(world):
    world.model.scripts = {"Sum up": ["BLOCKED: the ledger is missing."]}
    await world.start()
    await world.ask("Hello", "Done.")
    [chat] = (await world.api("GET /api/v1/channels"))["chats"]
    fields = {"title": "Digest", "prompt": "Sum up", "schedule_spec": {"cron": "0 0 1 1 *"}, "report_to": chat["id"]}
    schedule = await world.api("POST /api/v1/schedules", fields)
    for count in [1, 2, 3]:
        assert not world.shown("paused itself")
        await world.api(f"POST /api/v1/schedules/{schedule['id']}/trigger")
        await until(lambda: len(world.shown("the ledger is missing")) == count)  # noqa: B023
    await world.sees("paused itself")
