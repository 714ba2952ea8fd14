"""Projects in a chat app."""

import json

import pytest
from fakes.telegram import Telegram
from world import EMAIL, TEAM


@pytest.fixture
def platform():
    return Telegram


async def test_a_chat_works_in_the_project_that_it_picks_and_a_group_in_none(world):
    def last_request():
        return json.dumps(world.model.requests[-1], ensure_ascii=False)

    await world.start()
    (world.chital.folder / "price-list.csv").write_text("a,1")
    await world.chital.run("project", "create", "销售", "--instructions", "Quote in yuan.", "--user", EMAIL)
    await world.chital.run("project", "add", "default", "price-list.csv", "--user", EMAIL)
    await world.ask("Hello", "Done.")
    assert "price-list.csv" in last_request()
    assert "default ✓" in (await world.ask("/project", "销售")).text
    await world.ask("/项目销售", "begins a thread in 销售")
    await world.ask("/new Make an offer", "Done.")
    assert "Quote in yuan." in last_request() and "price-list.csv" not in last_request()

    await world.ask("/project 销售", "Projects are private", place=TEAM)
    await world.ask("Hello all", "Done.", place=TEAM)
    assert "price-list.csv" not in last_request()
