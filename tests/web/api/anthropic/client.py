"""Calls to the Messages API through Anthropic's own client."""

from concurrent.futures import ThreadPoolExecutor

import anthropic
import httpx2

from tests.support.api import HI
from tests.support.events import steady_reply

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
TOOLS = [{"name": name, "input_schema": SCHEMA} for name in ("weather", "time")]


def anthropic_client(url, key="none"):
    # The server speaks plain HTTP on loopback, so no proxy or certificate is needed.
    http = httpx2.Client(trust_env=False, verify=False, timeout=120)
    return anthropic.Anthropic(base_url=url, api_key=key, max_retries=0, http_client=http)


def ask(url, *, stream=False, seen=None, **fields):
    """Return the whole message. A stream's events are added to `seen`."""
    fields = {"model": "any", "max_tokens": 50, "messages": HI} | fields
    with anthropic_client(url) as client:
        if not stream:
            return client.messages.create(**fields)
        with client.messages.stream(**fields) as events:
            ([] if seen is None else seen).extend(events)
            return events.get_final_message()


def exchange(app, events, **fields):
    """Return the message that these events make, and the engine's request."""
    with ThreadPoolExecutor() as pool:
        asking = pool.submit(ask, app.url, **fields)
        script = app.next_script()
        script.play(*events)
        return asking.result(30), script.request


def request_for(app, **fields):
    return exchange(app, steady_reply(1), extra_body=fields)[1]
