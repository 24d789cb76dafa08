import pytest

from tests.support.upstream import upstream


@pytest.fixture
def server():
    with upstream() as server:
        yield server
