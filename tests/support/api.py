"""Calls to the OpenAI-compatible API that several tests share."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.parse import urlsplit

import httpx2
import openai
from prometheus_client.parser import text_string_to_metric_families

from harness.client import get

HI = [{"role": "user", "content": "Hi"}]


@contextmanager
def calling(app, path="/v1/chat/completions", **fields):
    """Leave a request open until the block ends, and then hang up."""
    body = json.dumps({"messages": HI} | fields)
    with socket.create_connection(("127.0.0.1", urlsplit(app.url).port), 30) as line:
        head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}"
        line.sendall(f"{head}\r\n\r\n{body}".encode())
        yield app.next_script(), line


def monitored(app):
    families = text_string_to_metric_families(get(f"{app.url}/metrics").text)
    totals = {}
    for sample in (sample for family in families for sample in family.samples):
        totals[sample.name] = totals.get(sample.name, 0) + sample.value
    return totals


def answered(app, events, call, **fields):
    """Return the result of `call`, with a stream read whole, and the engine's request."""

    def ask():
        with openai_client(app.url) as client:
            result = call(client)(model="any", **fields)
            return list(result) if fields.get("stream") else result

    with ThreadPoolExecutor() as pool:
        asking = pool.submit(ask)
        script = app.next_script()
        script.play(*events)
        return asking.result(30), script.request


def chat(app, events, messages=HI, **fields):
    return answered(
        app, events, lambda client: client.chat.completions.create, messages=messages, **fields
    )


def openai_client(url, key="none"):
    # The server speaks plain HTTP on loopback, so no proxy or certificate is needed.
    http = httpx2.Client(trust_env=False, verify=False, timeout=120)
    return openai.OpenAI(base_url=f"{url}/v1", api_key=key, max_retries=0, http_client=http)
