import shutil
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).parents[2]


@pytest.fixture
def clone(yard):
    """A project with the example bots, as a fresh clone has them."""
    for folder in ("bots", "skills"):
        shutil.copytree(REPOSITORY / folder, yard.root / folder, dirs_exist_ok=True)
    return yard
