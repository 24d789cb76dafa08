from contextlib import ExitStack

import pytest

from splitsecond.booth.config import BoothConfig
from tests.support.scripted_app import scripted_app


@pytest.fixture
def open_booth():
    """Gives a function that starts a scripted booth. Its clock moves only when a test moves it."""
    with ExitStack() as stack:
        yield lambda server={}, **config: stack.enter_context(
            scripted_app(booth=BoothConfig.model_validate(config), **server)
        )


@pytest.fixture
def booth(open_booth):
    return open_booth()
