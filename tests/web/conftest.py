import contextlib

import pytest

from tests.support.crm import crm_server
from tests.web.site import Site


@pytest.fixture
async def serve(yard, model):
    """Serves the bot `helper`, with `tables` added to its bot.toml."""
    async with contextlib.AsyncExitStack() as clients:

        async def serve(*tables, top="", crm=False, worker=True):
            servers = {"crm": crm_server(yard.root / "crm")} if crm else None
            priced = model.toml + "price = { input = 3.0, output = 15.0 }"
            yard.bot(top, priced, '[web]\nexposure = "all"', *tables, servers=servers)
            serving = await yard.serve(worker=worker)
            return Site(serving.gateway.url, serving.store, clients)

        yield serve
