"""A port in a worker's sandbox, opened through any server."""

from pathlib import Path

import aiohttp
from rig import call, until
from yarl import URL

APP = (Path(__file__).parent.parent / "fixtures/preview_app.py").read_text()
TICKETS = "POST /api/v1/threads/t/ports/8000/tickets"


async def test_an_app_is_opened_through_any_server_and_starts_again_on_another_worker(cluster):
    cluster.model.scripts["Serve"] = [
        call("write_file", path="app.py", content=APP),
        call("preview", command="python3 app.py 127.0.0.1 8000", port=8000),
    ]
    one, two = await cluster.server(), await cluster.server()
    worker = await cluster.worker()
    await one.do("t", "Serve it")
    link = URL((await one.api(TICKETS))["url"])

    async with aiohttp.ClientSession(two.url, headers={"host": link.authority}) as browser:
        async with browser.get(link.path_qs, allow_redirects=False) as entry:
            browser.headers["cookie"] = entry.headers["set-cookie"].split(";")[0]

        async def front_page():
            async with browser.get("/", headers={"sec-fetch-mode": "navigate"}) as page:
                return page.status == 200 and await page.text()

        async def use():
            assert "localhost:8000" in await until(front_page)
            async with browser.ws_connect("/socket", origin=str(link.origin())) as socket:
                await socket.send_str("far")
                assert await socket.receive_str() == "FAR"

        await use()
        worker.process.terminate()
        await worker.process.wait()
        await cluster.worker()
        await use()

    assert [port["is_running"] for port in await one.api("GET /api/v1/threads/t/ports")] == [True]
    assert len(await one.api("GET /api/threads/t/runs")) == 1, "starting an app is no run"
