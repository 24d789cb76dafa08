import pytest

from tests.support.random_models import KINDS, write_random_model


@pytest.fixture(scope="session", params=KINDS)
def any_kind(request, tmp_path_factory):
    """Return a random-weight GGUF of each kind in turn, with the kind as its file's stem."""
    folder = tmp_path_factory.mktemp("random")
    return write_random_model(folder / f"{request.param}.gguf", request.param)
