"""A session lasts from sign-in until sign-out, expiry or a change of token."""

from datetime import UTC, datetime
from urllib.parse import urlsplit

import httpx2
import pytest
from websockets.exceptions import ConnectionClosed

from harness.client import chatting, get, post
from splitsecond.booth.config import BoothConfig
from splitsecond.web.access.sign_in import SESSION_LIFE
from tests.support.scripted_app import scripted_app
from tests.support.storage import files_with


def signed_in(app):
    """Return the headers of a browser that has signed in."""
    response = httpx2.post(f"{app.url}/sign-in", data={"token": "sesame"}, trust_env=False)
    return {"cookie": response.headers["set-cookie"].partition(";")[0]}


def test_signing_out_ends_that_session_and_its_sockets_and_no_other():
    with scripted_app(token="sesame") as app:
        leaving, staying = signed_in(app), signed_in(app)
        with chatting(app.url, headers=leaving) as chat:
            assert post(f"{app.url}/sign-out", b"", leaving).status_code == 303
            with pytest.raises(ConnectionClosed):
                chat.receipt("never")
        assert [get(app.url, one).status_code for one in (leaving, staying)] == [401, 200]


def test_a_session_expires_on_the_server():
    now = [datetime.now(UTC)]
    with scripted_app(token="sesame", calendar=lambda: now[0]) as app:
        headers = signed_in(app)
        now[0] += SESSION_LIFE * 0.99
        assert get(app.url, headers).status_code == 200
        now[0] += SESSION_LIFE * 0.01
        assert get(app.url, headers).status_code == 401


def test_a_session_outlasts_a_restart_but_not_its_end_or_a_new_token(tmp_path):
    with scripted_app(tmp_path, token="sesame") as app:
        kept, ended, port = signed_in(app), signed_in(app), urlsplit(app.url).port
        post(f"{app.url}/sign-out", b"", ended)
    assert not files_with(tmp_path, kept["cookie"].partition("=")[2])
    for token, statuses in {"sesame": [200, 401], "other": [401, 401]}.items():
        with scripted_app(tmp_path, port=port, token=token) as app:
            assert [get(app.url, one).status_code for one in (kept, ended)] == statuses


@pytest.mark.parametrize("booth", [None, BoothConfig()], ids=["chat", "booth"])
def test_the_form_leads_to_the_chat_once_signed_in(booth):
    with scripted_app(token="sesame", booth=booth) as app:
        headers = signed_in(app)
        assert get(f"{app.url}/sign-in", headers).headers["location"] == "/"
        assert "Sign out" in get(app.url, headers).text
