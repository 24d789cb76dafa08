"""Stress cases with many programs at once, on the real model."""

import random
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import orjson

from benchmarks.stress.case import Finding, require, within
from benchmarks.stress.promises import require_next_works, require_sound
from harness.client import chatting, fetch_trace, get, post
from harness.server import serving, wait_for
from splitsecond.settings import ServerSettings

CLIENTS = 40


def many_clients(model: Path, folder: Path) -> Iterator[Finding]:
    codes = [str(code) for code in random.Random(0).sample(range(10_000, 100_000), CLIENTS)]
    with serving(model) as server, ThreadPoolExecutor(CLIENTS) as threads:
        started_s = time.perf_counter()
        answers = list(threads.map(lambda code: _repeated(server.url, code), codes))
        took_s = time.perf_counter() - started_s
        require_next_works(server.url)
    wrong = [(code, answer) for code, answer in zip(codes, answers, strict=True) if code != answer]
    require(not wrong, wrong)
    yield Finding(f"{CLIENTS} clients at once", f"each got its own code back, in {took_s:.1f} s")


def greedy_client(model: Path, folder: Path) -> Iterator[Finding]:
    """Fill every slot and the whole queue with endless replies, and check that others get in."""
    limit = ServerSettings.max_requests
    endless = {"prompt": "Once", "ignore_eos": True}
    body = orjson.dumps(endless | {"max_tokens": 8000, "stream": True})
    with serving(model) as server, httpx2.Client(trust_env=False, timeout=120) as greedy:
        route = f"{server.url}/v1/completions"
        request = greedy.build_request("POST", route, content=body)
        held = [greedy.send(request, stream=True) for _ in range(limit)]
        require(all(response.is_success for response in held), "the queue was not filled")
        started_s = time.perf_counter()
        require(post(route, body).status_code == 429, "the queue has no limit")
        yield within(f"Request {limit + 1}: 429", time.perf_counter() - started_s, 1, "s")

        started_s = time.perf_counter()
        other = post(route, orjson.dumps({"prompt": "Hi", "max_tokens": 1, "user": "another"}))
        require(other.is_success, other.text)
        yield within("Another program's first token", time.perf_counter() - started_s, 2, "s")
        with chatting(server.url) as page:
            trace = fetch_trace(server.url, page.ask("Hi", max_tokens=4)["id"])
        require(require_sound(trace) == "done", trace["state"])
        yield within("A page's first token", trace["metrics"]["ttft_ms"] / 1000, 2, "s")

        for response in held:
            response.close()
        idle = ("splitsecond_queue_depth 0.0", "splitsecond_running_requests 0.0")
        wait_for(lambda: all(line in get(f"{server.url}/metrics").text for line in idle))
        require_next_works(server.url)


def _repeated(url: str, code: str) -> str:
    """Have the model continue a pattern with the code, as the smallest can. Half are streamed."""
    is_streamed = int(code) % 2 == 0
    messages = [
        {"role": "user", "content": f"My code is {code}. Say my code three times."},
        {"role": "assistant", "content": f"Code {code}. Code {code}. Code "},
    ]
    body = {"messages": messages, "continue_final_message": True, "stream": is_streamed}
    body |= {"temperature": 0, "max_tokens": len(code)}
    response = post(f"{url}/v1/chat/completions", orjson.dumps(body)).raise_for_status()
    if not is_streamed:
        return str(response.json()["choices"][0]["message"]["content"])
    *chunks, last = response.text.strip().split("\n\n")
    require(last == "data: [DONE]", last)
    deltas = (orjson.loads(c[6:])["choices"][0]["delta"] for c in chunks if c.startswith("data"))
    return "".join(delta.get("content", "") for delta in deltas)
