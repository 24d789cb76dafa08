"""The real vision model, by its name alone, on the page and through the API."""

import base64

import pytest
from playwright.sync_api import expect

from harness.browser import send
from harness.client import fetch_trace
from harness.pictures import VISION_MODEL, circle_png
from harness.server import serving
from tests.support.api import openai_client


@pytest.fixture(scope="module")
def server(vision_model):
    with serving(VISION_MODEL, "--temperature", "0", "--max-tokens", "16") as server:
        yield server


def test_it_names_a_colour_and_a_follow_up_encodes_nothing(server, page):
    page.goto(server.url)
    file = {"name": "a.png", "mimeType": "image/png", "buffer": circle_png("red")}
    page.locator("#files").set_input_files(file)
    expect(page.locator("#chips")).to_contain_text("400 × 200")
    traces = []
    for question in ("What colour is the circle?", "What shape is it?"):
        reply = send(page, question)
        expect(reply).to_have_attribute("data-state", "done", timeout=120e3)
        traces.append(fetch_trace(server.url, reply.get_attribute("data-reply")))
    first, second = (trace["metrics"] for trace in traces)
    assert "red" in traces[0]["text"].lower()
    assert "circle" in traces[1]["text"].lower()
    assert first["phases_ms"]["image"] > 0 == second["phases_ms"]["image"]
    assert second["reused_tokens"] >= first["prompt_tokens"] > 3 * 64


def test_the_api_takes_a_data_url(server):
    url = f"data:image/png;base64,{base64.b64encode(circle_png('blue')).decode()}"
    content = [
        {"type": "image_url", "image_url": {"url": url}},
        {"type": "text", "text": "What colour is the circle?"},
    ]
    with openai_client(server.url) as client:
        reply = client.chat.completions.create(
            model="", messages=[{"role": "user", "content": content}]
        )
    assert "blue" in reply.choices[0].message.content.lower()
