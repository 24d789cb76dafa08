"""How a program gets in: with either key header, from an allowed page, or from a container."""

import httpx2
import pytest

from splitsecond.booth.config import BoothConfig
from tests.support.scripted_app import scripted_app

NOTES = "http://notes.example:3000"
KEY = {"x-api-key": "sesame"}
ASKING = {"access-control-request-method": "POST", "access-control-request-headers": "x-api-key"}


@pytest.fixture(scope="module", params=[None, BoothConfig()], ids=["chat", "booth"])
def client(request):
    with (
        scripted_app(token="sesame", allowed_hosts=("notes.example",), booth=request.param) as app,
        httpx2.Client(base_url=app.url, trust_env=False, verify=False) as client,
    ):
        yield client


def test_either_header_may_hold_the_token(client):
    for headers, status in [
        (KEY, 200),
        (KEY | {"authorization": "Bearer wrong"}, 200),
        ({"x-api-key": "wrong", "authorization": "Bearer sesame"}, 200),
        ({"x-api-key": "wrong", "authorization": "Basic sesame"}, 401),
    ]:
        assert client.get("/v1/models", headers=headers).status_code == status


@pytest.mark.parametrize("path", ["/v1/chat/completions", "/v1/messages", "/tokenize"])
def test_an_allowed_origin_gets_cors_headers_on_preflights_and_errors(client, path):
    preflight = client.options(path, headers={"origin": NOTES} | ASKING)
    assert preflight.headers["access-control-allow-headers"] == "x-api-key"
    errors = [client.post(path, json={}, headers={"origin": NOTES} | key) for key in ({}, KEY)]
    for response, status in zip([preflight, *errors], (200, 401, 400), strict=True):
        assert response.status_code == status
        assert response.headers["access-control-allow-origin"] == NOTES
        assert "access-control-allow-credentials" not in response.headers


def test_no_other_origin_or_route_gets_them(client):
    foreign = ("http://other.example", "http://notes.example.other.example", "http://localhost:1")
    cases = [(origin, "/v1/models") for origin in (*foreign, "null")]
    cases += [(NOTES, path) for path in ("/", "/export.json", "/models", "/models/load")]
    for origin, path in cases:
        preflight = client.options(path, headers={"origin": origin} | ASKING)
        response = client.get(path, headers={"origin": origin} | KEY)
        assert preflight.is_error
        assert "access-control-allow-origin" not in {*preflight.headers, *response.headers}


def test_a_container_reaches_only_the_api_by_its_name_for_the_host(client):
    headers = {"host": "host.docker.internal:8000"} | KEY
    assert client.get("/v1/models", headers=headers).status_code == 200
    assert {client.get(path, headers=headers).status_code for path in ("/", "/models")} == {403}
    as_page = headers | {"origin": "http://host.docker.internal:8000"}
    assert client.get("/v1/models", headers=as_page).status_code == 403
