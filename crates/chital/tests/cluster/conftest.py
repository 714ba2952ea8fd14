import string

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from cluster import Cluster
from services import S3, Postgres, Redis


def service(kind):
    @pytest.fixture(scope="session")
    def running(tmp_path_factory):
        service = kind(tmp_path_factory.mktemp(kind.__name__))
        try:
            yield service.start()
        finally:
            service.stop()

    return running


postgres, redis, s3 = service(Postgres), service(Redis), service(S3)


@pytest.fixture
async def cluster(tmp_path, model, postgres):
    """With a new database, and no process yet."""
    cluster = Cluster(tmp_path, model, postgres.new_database())
    yield cluster
    await cluster.stop()


@pytest.fixture
async def embeddings():
    """The address of an API whose vectors count a text's letters."""

    async def embed(request):
        vectors = [
            [text.count(letter) for letter in string.ascii_lowercase] for text in (await request.json())["input"]
        ]
        return web.json_response({"data": [{"index": index, "embedding": it} for index, it in enumerate(vectors)]})

    app = web.Application()
    app.router.add_post("/v1/embeddings", embed)
    async with TestServer(app) as server:
        yield str(server.make_url("/v1"))
