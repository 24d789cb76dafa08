"""The lab's command, and --remote, on the real model and against a real llama-server."""

import json
import re
import subprocess

import pytest

from harness.client import chatting, post
from harness.commands import plain_error, splitsecond, started
from harness.consoles import press_ctrl_c, shut_down
from harness.server import COMMAND, environment, running
from tests.e2e.llama_server import llama_server

KEY = "sk-very-secret"
SIDES = ("ours", "theirs")


@pytest.fixture(scope="module")
def peer(q8_model):
    with llama_server(q8_model, "-c", "4096", "-t", "2", "--api-key", KEY) as url:
        yield url


def lab(tmp_path, *arguments, **env):
    result = splitsecond(
        "lab", *arguments, "--data-dir", tmp_path, "--json", tmp_path / "run.json", **env
    )
    assert result.returncode == 0, result.stderr
    return json.loads((tmp_path / "run.json").read_bytes()), result


def test_a_chat_in_front_of_llama_server_has_its_true_counts_and_can_continue(peer):
    command = [COMMAND, "--remote", peer, "--port", "0", "--no-browser", "--temperature", "0"]
    with running(command, {"SPLITSECOND_REMOTE_KEY": KEY}) as front, chatting(front.url) as chat:
        first = chat.ask("What is the capital of France?")
        assert "Paris" in first["text"]
        body = json.dumps({"content": first["text"]}).encode()
        counted = post(f"{peer}/tokenize", body, {"Authorization": f"Bearer {KEY}"}).json()
        assert (first["metrics"]["finish"], first["metrics"]["tokens"]) == (
            "stop",
            len(counted["tokens"]),
        )
        assert first["model"]["software"] == "llama-server"
        assert "prefilled" in {event["kind"] for event in first["events"]}
        begun = chat.ask("What is the capital of Spain?", max_tokens=3)
        second = begun["metrics"]
        assert second["reused_tokens"] >= first["metrics"]["prompt_tokens"]
        assert 0 < second["phases_ms"]["prefill"] < second["ttft_ms"]
        chat.frames.clear()
        chat.act(action="continue", reply=chat.reply_id)
        whole = chat.finish()["text"]
        assert whole.startswith(begun["text"])
        # llama-server may echo the text that it continues.
        assert not whole.startswith(begun["text"] * 2)
        assert "Madrid" in whole
        assert KEY not in front.log.read_text("utf-8")


def test_llama_server_without_its_key_is_explained(peer, tmp_path):
    message = plain_error(splitsecond("lab", "ladder", "--remote", peer, "--data-dir", tmp_path))
    assert "needs a key (401). Set SPLITSECOND_REMOTE_KEY." in message


def test_versus_drives_both_servers_with_the_same_prompts(peer, q8_model, tmp_path):
    choices = ("--pairs", "2", "--workloads", "copy")
    run, result = lab(
        tmp_path, "versus", peer, "--model", q8_model, *choices, SPLITSECOND_VERSUS_KEY=KEY
    )
    assert {s["model"]["software"] for s in run["subjects"]} == {"llama-server", "splitsecond"}
    sizes = {
        side: [
            s["metrics"]["prompt_tokens"] for s in run["samples"] if s["label"]["series"] == side
        ]
        for side in SIDES
    }
    assert sizes["ours"] == sizes["theirs"]
    assert run["workloads"]["copy"]["pairs"] == 2
    assert KEY not in json.dumps(run) + result.stdout


def test_an_agents_prompt_is_reused_on_each_protocol_of_both_servers(peer, q8_model, tmp_path):
    choices = ("--model", q8_model, "--sessions", "1", "--rounds", "2", "--system-tokens", "200")
    run, _ = lab(tmp_path, "agent", peer, *choices, SPLITSECOND_VERSUS_KEY=KEY)
    assert not run["not_started"]
    found = run["protocols"]
    assert all(sides[side]["meets_target"] for sides in found.values() for side in SIDES)
    # llama-server overwrites only the block's `cch`, so its next session starts afresh.
    ours, theirs = (found["messages"][side]["next_session_read_tokens"] for side in SIDES)
    assert ours < 100 < theirs


def test_a_billing_block_costs_us_nothing_on_any_protocol(q8_model, tmp_path):
    choices = ("--model", q8_model, "--sessions", "1", "--rounds", "1", "--system-tokens", "64")
    run, _ = lab(tmp_path, "agent", *choices, "--billing", "all")
    assert [sides["ours"]["meets_target"] for sides in run["protocols"].values()] == [True] * 3


def test_a_ladder_prints_its_table_and_keeps_every_sample(q8_model, tmp_path):
    files = ("--csv", tmp_path / "run.csv", "--html", tmp_path / "run.html")
    run, result = lab(
        tmp_path, "ladder", "--model", q8_model, "--sizes", "180,260,340", "--rounds", "2", *files
    )
    assert run["per_token_ms_interval"][0] < run["per_token_ms"] < run["per_token_ms_interval"][1]
    assert (run["cache_hits"], run["versions"]["llama-cpp-python"]) == (0, "0.3.38")
    for leg in run["legs"]:
        # The template's opening takes 24 tokens.
        assert leg["tokens"] + 24 == pytest.approx(leg["size"], rel=0.1)
    assert "The fixed cost, by phase" in result.stdout
    assert re.search(r"Running ladder… \d+%", result.stderr)
    assert len((tmp_path / "run.csv").read_text("utf-8").splitlines()) == 1 + len(run["samples"])
    assert json.loads((tmp_path / "lab" / f"{run['id']}.json").read_bytes()) == run


def test_arms_get_engines_of_their_own(tiny_model, tmp_path):
    arms = ("--arm", "threads=1", "--arm", f"model={tmp_path}/gone.gguf")
    run, _ = lab(tmp_path, "arms", "--model", tiny_model, "--threads", "2", "--rounds", "2", *arms)
    threads = {subject["name"]: subject["model"]["threads"] for subject in run["subjects"]}
    assert threads == {"default": 2, "threads=1": 1, "default again": 2}
    [reason] = run["not_started"].values()
    assert "gone.gguf" in reason


@pytest.mark.parametrize("ending", [press_ctrl_c, shut_down])
def test_a_signal_keeps_what_was_measured(q8_model, tmp_path, ending):
    files = ["--data-dir", tmp_path, "--json", tmp_path / "run.json"]
    with started("lab", "load", "--model", q8_model, *files) as process:
        next(line for line in process.stderr if "Running load" in line)
        ending(process.pid)
        printed, complaints = process.communicate(timeout=60)
    assert printed.startswith("load: stopped")
    assert "Traceback" not in complaints
    assert json.loads((tmp_path / "run.json").read_bytes())["samples"]


def test_mistakes_are_named_before_anything_runs(tmp_path):
    assert "Cannot write" in plain_error(
        splitsecond("lab", "ladder", "--json", tmp_path / "no/run.json")
    )
    for arguments, reason in [
        (("lab", "ladders"), "give one of ladder"),
        (
            ("lab", "load", "--remote", "127.0.0.1:1", "--threads", "2"),
            "cannot be used with --remote",
        ),
        (("--threads", "2", "lab", "load"), "go after its name"),
    ]:
        assert reason in splitsecond(*arguments).stderr


def test_arms_show_what_the_cache_costs_a_miss(tiny_model, tmp_path):
    flags = ["--model", tiny_model, "--data-dir", tmp_path, "--json", tmp_path / "run.json"]
    command = [COMMAND, "lab", "arms", "--arm", "cache=off", "--rounds", "2", *flags]
    subprocess.run(command, env=environment(), check=True, capture_output=True)
    arms = json.loads((tmp_path / "run.json").read_bytes())["arms"]
    assert arms["default"]["parking_ms"] > arms["cache=off"]["parking_ms"] == 0
    assert arms["default"]["cache_ms"] > 0
