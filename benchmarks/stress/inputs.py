"""Stress cases with odd, bad and oversized input, on the real model."""

import io
import json
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from PIL import Image
from pypdf import PdfWriter
from websockets.exceptions import ConnectionClosed

from benchmarks.stress.case import Finding, require
from benchmarks.stress.promises import require_next_works, require_sound
from harness.client import chatting, get, post
from harness.pictures import VISION_MODEL
from harness.server import Server, pull, serving

CHAT = "v1/chat/completions"
CONTROLS = "".join(map(chr, [*range(32), 127, 0x85, 0x2028, 0xFEFF, 0xFFFF]))
MAX_GROWTH_MB = 200


def _chat_body(text: object = "Hi", **fields: object) -> bytes:
    asked = {"messages": [{"role": "user", "content": text}], "max_tokens": 2}
    return json.dumps(asked | fields).encode()


def odd_input(model: Path, folder: Path) -> Iterator[Finding]:
    message = f"before{CONTROLS}after <|im_end|>"
    extremes = {"temperature": 1e-45, "top_p": 0, "min_p": 1, "top_k": 2**31 - 1, "seed": 2**64}
    with serving(model) as server, chatting(server.url) as chat:
        worker = server.worker
        trace = chat.ask(message, max_tokens=2)
        require(require_sound(trace) == "done" and message in trace["rounds"][0]["prompt"], trace)
        for page in ("", "/export.json", "/export.md", "/figures.csv"):
            get(f"{server.url}/c/{chat.conversation}{page}").raise_for_status()
        require("#turn-" in get(f"{server.url}/parts/search?q=before%00after").text, "not found")
        answer = post(f"{server.url}/{CHAT}", _chat_body(message))
        require(answer.is_success, answer.text)
        yield Finding("NUL and other controls", "reach the model, and are kept, found and exported")
        for fields in (extremes, {"n": 16, "prefill_chunk": 2048, "temperature": 100}):
            answer = post(f"{server.url}/{CHAT}", _chat_body(**fields))
            require(answer.is_success and server.worker == worker, answer.text)
        yield Finding("Settings at their extremes", "answered, by the same worker")


def bad_input(model: Path, folder: Path) -> Iterator[Finding]:
    bad_tool = {
        "type": "function",
        "function": {"name": "a", "strict": True, "parameters": {"type": "string"}},
    }
    cases = {
        "A lone surrogate": ("messages.0.content", _chat_body("\ud83d")),
        "max_tokens of 0": ("max_tokens", _chat_body(max_tokens=0)),
        "A negative temperature": ("temperature", _chat_body(temperature=-1)),
        "NaN": ("top_p", _chat_body(top_p=math.nan)),
        "A wrong type": ("messages.0.content", _chat_body(5)),
        "A bad grammar": ("grammar", _chat_body(grammar="root ::= (")),
        "A bad regex": ("regex", _chat_body(regex="(")),
        "A regex too large to follow": ("regex", _chat_body(regex="(a{1000}){1000}")),
        "A bad tool": ("tools", _chat_body(tools=[bad_tool], regex="a")),
        "A prompt past the context": ("messages", _chat_body("a few words " * 4000)),
    }
    with serving(model) as server:
        for what, (field, body) in cases.items():
            response = post(f"{server.url}/{CHAT}", body)
            require(response.status_code == 400, (what, response.text))
            error = response.json()["error"]
            require(error["param"].startswith(field) and field in error["message"], error)
            yield Finding(what, f"400, {error['param']}")
        foreign = post(f"{server.url}/{CHAT}", _chat_body(), {"Origin": "http://elsewhere.test"})
        require(foreign.status_code == 403, foreign.text)
        yield Finding("A foreign Origin", "403")
        require_next_works(server.url)


def oversized_input(model: Path, folder: Path) -> Iterator[Finding]:
    deep = json.loads('{"items": ' * 101 + "{}" + "}" * 101)
    cases = {
        "10 MB in one message": (413, "1,000,000", CHAT, _chat_body("a few words " * 850_000)),
        "A body of 40 MB": (413, "32 MB", CHAT, _chat_body("a" * 40_000_000)),
        "Ten million values": (413, "500,000", CHAT, b"[" + b"[]," * 10**7 + b"0]"),
        "A schema 101 deep": (400, "100 deep", CHAT, _chat_body(json_schema=deep)),
        "n of 17": (400, "16", CHAT, _chat_body(n=17)),
        "A file of 30 MB": (413, "25 MB", "attachments?name=a.txt", b"a" * 30_000_000),
        "100 megapixels": (400, "70,000,000", "attachments?name=a.png", _huge_picture()),
        "10,000 PDF pages": (400, "2,000", "attachments?name=a.pdf", _long_pdf()),
    }
    with serving(pull(VISION_MODEL, "q8_0")) as server:
        for what, (status, limit, path, body) in cases.items():
            with _cost(server, what) as findings:
                response = post(f"{server.url}/{path}", body)
            require(response.status_code == status and limit in response.text, response.text)
            yield from findings
        files = [{"name": "a.txt", "text": "a"}] * 21
        for what, message, attachments, limit in (
            ("10 MB from a page", "a" * 10**7, [], "1,000,000"),
            ("21 attachments", "Hi", files, "20"),
        ):
            with chatting(server.url) as chat, _cost(server, what) as findings:
                chat.request(action="send", message=message, attachments=attachments)
                require(limit in chat.until().fields.get("refused", ""), what)
            yield from findings
        with chatting(server.url) as chat, _cost(server, "A frame of 20 MB") as findings:
            with suppress(ConnectionClosed):
                chat.send("a" * 20_000_000)
                chat.until()
            require(not any("accepted" in frame.fields for frame in chat.frames), "it was taken")
        yield from findings
        require_next_works(server.url)


@contextmanager
def _cost(server: Server, what: str) -> Iterator[list[Finding]]:
    """Measure the block's time, and how far it raises the web process's peak memory."""
    status = Path(f"/proc/{server.process.pid}")
    (status / "clear_refs").write_text("5")  # This resets the peak.
    findings: list[Finding] = []
    before = server.process.memory_info().rss
    started_s = time.perf_counter()
    yield findings
    took_s = time.perf_counter() - started_s
    peak = 1024 * int((status / "status").read_text().partition("VmHWM:")[2].split()[0])
    growth_mb = max(0, peak - before) / 1e6
    seen = f"refused in {took_s:.2f} s, with {growth_mb:.0f} MB"
    findings.append(Finding(what, seen, took_s <= 1 and growth_mb <= MAX_GROWTH_MB))


def _huge_picture() -> bytes:
    file = io.BytesIO()
    Image.new("1", (10_000, 10_000)).save(file, "PNG")
    return file.getvalue()


def _long_pdf() -> bytes:
    writer = PdfWriter()
    for _ in range(10_000):
        writer.add_blank_page(100, 100)
    file = io.BytesIO()
    writer.write(file)
    return file.getvalue()
