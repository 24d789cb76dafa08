"""The real opencode, from its question through a call and its result to the answer."""

import json
import os
import shutil
import subprocess

import pytest

from harness.server import serving
from harness.speaking_model import write_speaking_model
from tests.worker.templates import TAGGED

OPENCODE = os.environ.get("OPENCODE") or shutil.which("opencode")

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not OPENCODE, reason="needs opencode")]

CALLING = (
    "Look first.\n</think>\n\n"
    "<tool_call>\n<function=read>\n<parameter=filePath>\nnote.txt\n</parameter>\n"
    "</function>\n</tool_call>"
)
# The model answers only if the prompt ends as the result of opencode's tool does.
CUES = {"</content><end>assistant:<think>\n": "That is all.\n</think>\n\nA fruit."}
SWITCHED_OFF = (
    *("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "CLAUDE_CODE"),
    *("EXTERNAL_SKILLS", "PROJECT_CONFIG"),
)


def config_for(url):
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": f"{url}/v1", "apiKey": "sesame"},
        "models": {"local": {"limit": {"context": 16384, "output": 4096}}},
    }
    return {
        "provider": {"splitsecond": provider},
        "model": "splitsecond/local",
        "enabled_providers": ["splitsecond"],
        "share": "disabled",
        # Each byte is a token to this model, so the prompt is kept short.
        "agent": {"build": {"prompt": "Be brief."}},
        "permission": {"*": "deny", "read": "allow"},
    }


def run_opencode(url, home):
    """Return the events that opencode prints for one question. Nothing leaves the machine."""
    work = home / "work"
    work.mkdir()
    (work / "note.txt").write_text("quince", "utf-8")
    env = {f"OPENCODE_DISABLE_{name}": "1" for name in SWITCHED_OFF}
    env |= {"HOME": str(home), "PATH": os.defpath, "OPENCODE_PURE": "1"}
    env |= {"npm_config_offline": "true", "OPENCODE_CONFIG_CONTENT": json.dumps(config_for(url))}
    result = subprocess.run(
        [OPENCODE, "run", "--format", "json", "What is in note.txt?"],
        cwd=work,
        env=env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=120,
    )
    assert result.stdout, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_opencode_reads_a_file_and_its_second_prompt_is_cached(tmp_path):
    model = write_speaking_model(
        tmp_path / "model.gguf",
        CALLING,
        TAGGED.source,
        end_of_turn=["<end>"],
        control=TAGGED.controls,
        cues=CUES,
    )
    with serving(model, "--context", "16384", "--token", "sesame") as server:
        events = run_opencode(server.url, tmp_path)
    print(*events, sep="\n")
    parts = {event["type"]: event.get("part") for event in events}
    assert "quince" in parts["tool_use"]["state"]["output"]
    assert parts["text"]["text"] == "A fruit."
    first, second = (e["part"]["tokens"] for e in events if e["type"] == "step_finish")
    sent = first["input"] + first["cache"]["read"]
    assert second["cache"]["read"] >= sent + first["output"] + first["reasoning"]
