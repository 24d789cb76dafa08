"""Calls to the API that tests of it share."""

import json
import socket
from contextlib import contextmanager
from urllib.parse import urlsplit

from prometheus_client.parser import text_string_to_metric_families

from harness.client import get

HI = [{"role": "user", "content": "Hi"}]


@contextmanager
def calling(app, **fields):
    """A request that is left open. Leaving the block hangs up."""
    body = json.dumps({"messages": HI} | fields)
    with socket.create_connection(("127.0.0.1", urlsplit(app.url).port), 30) as line:
        head = (
            f"POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}"
        )
        line.sendall(f"{head}\r\n\r\n{body}".encode())
        yield app.next_script(), line


def monitored(app):
    families = text_string_to_metric_families(get(f"{app.url}/metrics").text)
    totals = {}
    for sample in (sample for family in families for sample in family.samples):
        totals[sample.name] = totals.get(sample.name, 0) + sample.value
    return totals
