"""The real Codex CLI, from its question through two calls and their results to the answer."""

import json
import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.server import serving
from harness.speaking_model import write_speaking_model
from splitsecond.web.api.generation_response import STOPPED
from tests.support.events import emission, finished, started
from tests.support.mcp_server import demo_entry
from tests.worker.templates import TAGGED

CODEX = os.environ.get("CODEX") or shutil.which("codex")

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CODEX, reason="needs the Codex CLI")]

CALLING = (
    "Look first.\n</think>\n\nOne moment."
    "<tool_call>\n<function=mcp__demo__add>\n<parameter=a>\n40\n</parameter>\n"
    "<parameter=b>\n2\n</parameter>\n</function>\n</tool_call>\n"
    "<tool_call>\n<function=exec_command>\n<parameter=cmd>\ncat note.txt\n</parameter>\n"
    "</function>\n</tool_call>"
)
# The model answers only if the prompt ends with the file's text.
CUES = {"quince<end>assistant:<think>\n": "That is all.\n</think>\n\nA fruit."}
# Each byte is a token to this model, so the prompt is kept short. Nothing leaves the machine.
CONFIG = """
model = "local"
model_provider = "splitsecond"
model_instructions_file = "instructions.md"
include_permissions_instructions = false
skills.include_instructions = false
agents.enabled = false
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
otel.metrics_exporter = "none"

[features]
{features}

[model_providers.splitsecond]
name = "splitsecond"
base_url = "{url}/v1"
request_max_retries = 0
stream_max_retries = 1

[mcp_servers.demo]
command = {command}
args = {args}
required = true
enabled_tools = ["add"]
default_tools_approval_mode = "approve"
"""
FEATURES_OFF = (
    *("apps", "plugins", "remote_plugin", "daemon_auto_start", "daemon_updates", "in_app_updates"),
    *("model_catalog_lookup", "api_key_model_discovery", "unbounded_connection_retries"),
    *("shell_snapshot", "view_image", "goals"),
)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    path = tmp_path_factory.mktemp("speaking") / "model.gguf"
    write_speaking_model(
        path, CALLING, TAGGED.source, end_of_turn=["<end>"], control=TAGGED.controls, cues=CUES
    )
    with serving(path, "--context", "12288") as server:
        yield server


def run_codex(url, home, question="What is in note.txt?"):
    """Return the events that Codex prints for one question."""
    settings, work = home / ".codex", home / "work"
    settings.mkdir()
    work.mkdir()
    (work / "note.txt").write_text("quince", "utf-8")
    (settings / "instructions.md").write_text("Be brief.", "utf-8")
    features = "\n".join(f"{name} = false" for name in FEATURES_OFF)
    demo = {key: json.dumps(value) for key, value in demo_entry().items()}
    config = CONFIG.format(url=url, features=features, **demo)
    (settings / "config.toml").write_text(config, "utf-8")
    result = subprocess.run(
        [CODEX, "exec", "--json", "--skip-git-repo-check", question],
        cwd=work,
        env={"HOME": str(home), "CODEX_HOME": str(settings), "PATH": os.environ["PATH"]},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=90,
    )
    assert result.stdout, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def usages_in(home):
    """Return each request's usage, from Codex's own record of the session."""
    [record] = home.glob(".codex/sessions/**/*.jsonl")
    payloads = (json.loads(line)["payload"] for line in record.read_bytes().splitlines())
    return [p["info"]["last_token_usage"] for p in payloads if p.get("type") == "token_count"]


def test_codex_runs_two_tools_and_its_next_prompt_extends_the_last(server, tmp_path):
    events = run_codex(server.url, tmp_path)
    items = {e["item"]["type"]: e["item"] for e in events if e["type"] == "item.completed"}
    assert items["command_execution"]["aggregated_output"] == "quince"
    assert items["mcp_tool_call"]["result"]["content"][0]["text"] == "42"
    assert items["reasoning"]["text"] == "That is all."
    assert items["agent_message"]["text"] == "A fruit."
    first, second = usages_in(tmp_path)
    assert second["cached_input_tokens"] == first["total_tokens"]


def test_codex_recognises_an_overflow(server, tmp_path):
    events = run_codex(server.url, tmp_path, "Why? " * 3000)
    assert "ran out of room" in events[-1]["error"]["message"]


@pytest.mark.parametrize("before", [[], [started(0), emission(10)]], ids=["waiting", "writing"])
def test_codex_does_not_retry_a_request_that_a_person_stopped(app, tmp_path, before):
    with ThreadPoolExecutor() as pool:
        running = pool.submit(run_codex, app.url, tmp_path)
        app.next_script().play(*before, finished(20, "cancelled"))
        events = running.result()  # A second request would get no answer.
    assert STOPPED in events[-1]["error"]["message"]
