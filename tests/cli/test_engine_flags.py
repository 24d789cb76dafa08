"""The engine's flags, as the server and the lab both take them."""

import pytest
from typer.testing import CliRunner

from splitsecond import main
from splitsecond.cli import lab
from splitsecond.cli.app import app
from splitsecond.settings import DeviceSettings, Remote

REMOTE = "--remote 127.0.0.1:1"


@pytest.fixture(params=["", "lab prefill"], ids=["server", "lab"])
def command(request):
    return request.param


@pytest.fixture
def started(monkeypatch):
    """Collect the settings that a command would start with."""
    started = []

    async def serve(settings):
        started.append(settings)

    monkeypatch.setattr(main, "serve", serve)
    monkeypatch.setattr(lab, "_run_lab", lambda _experiment, settings, _outputs: serve(settings))
    monkeypatch.setattr("logging.basicConfig", lambda **_: None)
    return started


def invoke(line, **env):
    return CliRunner().invoke(app, line.split(), env=env)


def test_flags_and_variables_reach_the_settings(command, started):
    invoke(f"{command} --flash-attention on --gpu-layers 0", SPLITSECOND_KV_CACHE="q8_0")
    [settings] = started
    assert settings.engine.devices == DeviceSettings(0, kv_cache="q8_0", flash_attention="on")


@pytest.mark.parametrize("flag", ["--flash-attention auto", "--gpu-layers 0", "--cpu-experts"])
def test_a_local_flag_is_refused_with_a_remote_server(command, started, flag):
    output = invoke(f"{command} {REMOTE} {flag}").output
    assert f"{flag.split()[0]}: it cannot be used with --remote." in output
    assert not started


@pytest.mark.parametrize("flag", ["--cache-memory 0", "--warm-after 1", "--replay"])
def test_the_servers_own_local_flags_are_refused_too(started, flag):
    assert f"{flag.split()[0]}: it cannot be used" in invoke(f"{REMOTE} {flag}").output


def test_other_flags_go_with_a_remote_server(command, started):
    invoke(f"{command} {REMOTE} --model theirs --remote-patience 5 --speculation off")
    [settings] = started
    assert settings.remote == Remote("http://127.0.0.1:1/v1/", "theirs", timeout_s=5)
    assert settings.engine.defaults.speculation is False
