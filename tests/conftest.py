import pytest
from hypothesis import HealthCheck, settings

from tests.support.yard import Yard

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
async def model():
    from tests.support.model import ScriptedModel

    async with ScriptedModel() as scripted:
        yield scripted


@pytest.fixture
async def telegram():
    from tests.support.telegram import TelegramEmulator

    async with TelegramEmulator() as emulator:
        yield emulator


@pytest.fixture
async def discord():
    from tests.support.discord import DiscordEmulator

    async with DiscordEmulator() as emulator:
        yield emulator


@pytest.fixture
def far_sides(request):
    """Sets the emulators up before the yard, so that they close after it."""
    for name in ("model", "telegram", "discord"):
        if name in request.fixturenames:
            request.getfixturevalue(name)


@pytest.fixture
async def yard(far_sides, tmp_path):
    yard = Yard(tmp_path / "yard")
    yield yard
    await yard.close()


@pytest.fixture
async def store(yard):
    return await yard.store()


@pytest.fixture
def helper(yard, model, telegram):
    from tests.support.helper import Helper

    yield Helper(yard, model, telegram)
    assert model.rejected == [], "every request must hold whole pairs and legal names"
