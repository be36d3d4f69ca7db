import aiohttp
import pytest

from tests.support.crm import crm_server
from tests.support.model import last_user, say
from tests.support.waiting import until


@pytest.fixture(autouse=True)
def echoes_one_line(model):
    model.respond = lambda body: say(f"echo: {last_user(body).splitlines()[0]}")


@pytest.fixture
def serve(yard, model, telegram, tmp_path):
    """Runs a Telegram bot with members 1001 and 1002 and admin 9, and waits until it polls."""

    async def start(*tables, crm=False, worker=True, **keys):
        servers = {"crm": crm_server(tmp_path / "crm")} if crm else None
        keys = {"allow": [1001, 1002], "admins": [9], **keys}
        yard.bot(model.toml, telegram.toml(**keys), *tables, servers=servers)
        serving = await yard.serve(worker=worker)
        await until(lambda: telegram.called("getUpdates"))
        return serving

    return start


@pytest.fixture
def ask(telegram):
    """Says something, and returns the bot's next message in that chat."""

    async def send(text, user=1001, chat=None, **more):
        before = len(telegram.texts(chat or user))
        telegram.say(text, user, chat, **more)
        return (await telegram.replies(before + 1, chat or user))[before]

    return send


@pytest.fixture
async def http():
    async with aiohttp.ClientSession() as session:
        yield session


@pytest.fixture
def healthz(http):
    """Waits until /healthz has a status and holds some words. Returns its parts by name."""

    async def wait(url, status, words=""):
        async def read():
            async with http.get(f"{url}/healthz") as response:
                if response.status == status and words in await response.text():
                    return {part["part"]: part for part in (await response.json())["parts"]}
            return None

        return await until(read, what=f"/healthz to answer {status} {words}")

    return wait
