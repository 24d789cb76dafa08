import pytest

from tests.support.scripted_app import scripted_app


@pytest.fixture(scope="module")
def app():
    with scripted_app() as app:
        yield app


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def stream(request):
    return request.param
