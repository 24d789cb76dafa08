import socket
from urllib.parse import urlsplit

import httpx2
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from harness.client import get
from splitsecond.booth.config import BoothConfig
from splitsecond.web.app import route_table
from splitsecond.web.booth.routes import BoothRoutes
from splitsecond.web.http import MAX_FORM_BYTES
from tests.support.scripted_app import scripted_app

ROUTES = route_table(None) + BoothRoutes(*[None] * 3).table()
LOGO = "/static/booth/logo"


@pytest.fixture(scope="module")
def named():
    with scripted_app(allowed_hosts=("Chat.Example",)) as app:
        yield app


@pytest.fixture(scope="module")
def locked():
    with scripted_app(token="sésame") as app:
        yield app


@pytest.fixture(scope="module")
def booth(tmp_path_factory):
    logo = tmp_path_factory.mktemp("booth") / "logo.svg"
    logo.write_text("<svg><script>alert(1)</script></svg>")
    with scripted_app(booth=BoothConfig(logo=str(logo))) as app:
        yield app


def statuses(app, host="127.0.0.1", **headers):
    """Return a page's and a socket's status. Both go to loopback, whatever host they name."""
    port = urlsplit(app.url).port
    headers = {name: value.format(port=port) for name, value in headers.items()}
    as_bytes = {name: value.encode() for name, value in headers.items()}
    page = get(app.url, {"host": f"{host}:{port}", **as_bytes}).status_code
    headers = {name: value.decode("latin-1") for name, value in as_bytes.items()}
    with socket.create_connection(("127.0.0.1", port)) as loopback:
        try:
            with connect(
                f"ws://{host}:{port}/c/a/socket", sock=loopback, additional_headers=headers
            ):
                return page, 101
        except InvalidStatus as refusal:
            return page, refusal.response.status_code


def sign_in(app, **form):
    return httpx2.post(f"{app.url}/sign-in", data=form, trust_env=False)


@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"host": "localhost", "origin": "http://localhost:{port}"},
        {"host": "[::1]"},
        {"sec-fetch-site": "same-origin", "sec-fetch-mode": "cors"},
        {"sec-fetch-site": "none", "sec-fetch-mode": "navigate"},
        {
            "sec-fetch-site": "cross-site",
            "sec-fetch-mode": "navigate",
            "sec-fetch-dest": "document",
        },
        {"host": "chat.example", "origin": "https://chat.example"},
    ],
)
def test_our_own_names_are_served(named, headers):
    assert statuses(named, **headers) == (200, 101)


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "other.example"},
        {"host": "localhost.other.example"},
        {"host": "other.example", "origin": "http://other.example:{port}"},
        {"origin": "http://other.example"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site", "sec-fetch-mode": "no-cors", "sec-fetch-dest": "empty"},
        {"sec-fetch-site": "same-site", "sec-fetch-mode": "no-cors", "sec-fetch-dest": "image"},
        {"sec-fetch-site": "cross-site", "sec-fetch-mode": "navigate", "sec-fetch-dest": "iframe"},
    ],
)
def test_a_foreign_host_or_origin_is_refused(named, headers):
    assert statuses(named, **headers) == (403, 403)


@pytest.mark.parametrize(
    "headers", [{}, {"authorization": "Bearer wrong"}, {"cookie": "splitsecond=sésame"}]
)
def test_without_the_token_nothing_is_served_but_health(locked, headers):
    assert statuses(locked, **headers) == (401, 401)
    assert get(f"{locked.url}/replies/a.json").status_code == 401
    assert get(f"{locked.url}/health").status_code == 200


def test_a_bearer_token_opens_pages_and_socket(locked):
    assert statuses(locked, authorization="Bearer sésame") == (200, 101)


def test_signing_in_sets_a_cookie_that_opens_them_too(locked):
    assert sign_in(locked, token="wrong").status_code == 401
    assert sign_in(locked, token="a" * MAX_FORM_BYTES).status_code == 413
    response = sign_in(locked, token="sésame", next="//other.example")
    assert response.headers["location"] == "/"
    assert "HttpOnly" in response.headers["set-cookie"]
    assert statuses(locked, cookie=response.headers["set-cookie"].split(";")[0]) == (200, 101)


@pytest.mark.parametrize("page", ["/c/a1", "/lab", "/requests", "/requests/msg_a1"])
def test_signing_in_leads_to_the_page_that_was_wanted(locked, page):
    assert sign_in(locked, token="sésame", next=page).headers["location"] == page


def assert_is_strict(headers):
    directives = (part.split() for part in headers["content-security-policy"].split(";"))
    policy = {name: sources for name, *sources in directives}
    assert policy["object-src"] == policy["base-uri"] == policy["frame-ancestors"] == ["'none'"]
    assert policy["default-src"] == policy["form-action"] == ["'self'"]
    assert {name for name in policy if "data:" in policy[name]} == {"img-src", "font-src"}
    assert set().union(*policy.values()) == {"'none'", "'self'", "data:"}
    assert headers["x-content-type-options"] == "nosniff"
    assert headers["cross-origin-opener-policy"] == "same-origin"


@pytest.mark.parametrize("server", ["named", "locked", "booth"])
def test_every_answer_has_the_policy(request, server):
    app = request.getfixturevalue(server)
    paths = {route.path_format.format(id="x", name="x") for route in ROUTES} - {LOGO}
    with httpx2.Client(base_url=app.url, trust_env=False, verify=False, timeout=60) as client:
        for path in paths | {"/sign-in", "/nowhere", "/static/icon.svg", "/static/nothing"}:
            for method in ("GET", "POST", "PUT"):
                answer = client.request(method, path, headers={"accept": "text/html"})
                assert_is_strict(answer.headers)
        assert_is_strict(client.get("/", headers={"host": "other.example"}).headers)
        for origin in (None, "null"):
            address = f"ws{app.url.removeprefix('http')}/parts/lab/x/socket"
            with (
                pytest.raises(InvalidStatus) as refusal,
                connect(address, origin=origin, proxy=None),
            ):
                pass
            assert_is_strict(refusal.value.response.headers)


def test_a_logo_that_is_opened_as_a_page_can_run_nothing(booth):
    policy = get(booth.url + LOGO).headers["content-security-policy"]
    assert {"default-src 'none'", "sandbox"} <= set(policy.split("; "))
    assert "script" not in policy
