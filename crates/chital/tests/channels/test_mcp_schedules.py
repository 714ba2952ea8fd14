"""The caller of `chital mcp` is another agent, which the user's schedules are kept from."""

from rig import call
from test_mcp import connected, results


async def test_a_task_has_no_schedule_tool_wherever_it_goes_on(chital, model):
    model.scripts["List"] = [call("schedule", action="list")]
    await chital.run("run", "List")
    assert results(model) == ["There are no schedules."]

    async with connected(chital) as caller:
        task = await caller.start("List")
        await caller.wait(task, "done")
    assert "no tool named `schedule`" in results(model)[0]
    await chital.run("run", "List again", "--thread", task)
    assert ["no tool named `schedule`" in result for result in results(model)] == [True, True]
