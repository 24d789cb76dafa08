"""The real Claude Code, with only the tool that reads a file, and with no traffic but ours."""

import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.server import serving
from harness.speaking_model import write_speaking_model
from tests.support.events import call_of, emission, finished, started
from tests.worker.templates import TAGGED

COMMAND = os.environ.get("CLAUDE_CODE") or shutil.which("claude")
CALL = (
    "Look.\n</think>\n\n<tool_call>\n<function=Read>\n"
    "<parameter=file_path>\nnote.txt\n</parameter>\n</function>\n</tool_call>"
)
CUES = {"plum<end>assistant:<think>\n": "Found.\n</think>\n\nIt says plum."}

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not COMMAND, reason="needs Claude Code")]


def run_claude(url, home, *flags):
    """Return the records that it prints. The last is the result."""
    work = home / "work"
    work.mkdir()
    (work / "note.txt").write_text("plum", "utf-8")
    environment = {
        **dict.fromkeys(("HOME", "USERPROFILE", "TMPDIR"), str(home)),
        "PATH": os.environ["PATH"],
        "ANTHROPIC_BASE_URL": url,
        "ANTHROPIC_AUTH_TOKEN": "none",
        "ANTHROPIC_MODEL": "local",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "DISABLE_TELEMETRY": "1",
        "DISABLE_AUTOUPDATER": "1",
    }
    command = [COMMAND, "--print", "--verbose", "--output-format", "json", "--max-turns", "3"]
    done = subprocess.run(
        [*command, "--tools", "Read", *flags],
        input=b"What does note.txt say?",
        cwd=work,
        env=environment,
        stdout=subprocess.PIPE,
        timeout=120,
    )
    return json.loads(done.stdout)


def test_a_call_and_its_result_reuse_all_that_came_before(tmp_path):
    model = tmp_path / "model.gguf"
    write_speaking_model(
        model, CALL, TAGGED.source, end_of_turn=["<end>"], control=TAGGED.controls, cues=CUES
    )
    with serving(model, "--context", "8192") as server:
        *records, result = run_claude(server.url, tmp_path, "--system-prompt", "Be brief.")
    assert result["result"] == "It says plum."
    first, *_, second = (r["message"]["usage"] for r in records if r["type"] == "assistant")
    assert second["cache_read_input_tokens"] > first["input_tokens"] + len("Look.")


def test_its_full_prompt_only_grows(app, tmp_path):
    call = call_of(2, 0, "Read", '{"file_path": "note.txt"}')
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run_claude, app.url, tmp_path)
        first = app.next_script()
        first.play(started(0), emission(1, "<think>Hm.</think>"), call, finished(2, "tool_calls"))
        second = app.next_script()
        second.answer("Done.")
        assert running.result()[-1]["result"] == "Done."
    *earlier, reply, result = second.request.messages
    assert (tuple(earlier), second.request.tools) == (first.request.messages, first.request.tools)
    assert (reply.reasoning, result.role) == ("Hm.", "tool")
    assert "plum" in result.content


@pytest.mark.parametrize("events", [[], [started(0)], [started(0), emission(1)]])
def test_it_does_not_repeat_a_request_that_was_stopped(app, tmp_path, events):
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run_claude, app.url, tmp_path)
        app.next_script().play(*events, finished(2, "cancelled"))
        assert running.result()[-1]["is_error"]
    assert app.engine.arrivals.empty()
