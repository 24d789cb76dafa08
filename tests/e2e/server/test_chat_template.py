"""Tests of --chat-template, from its file to the prompt."""

import orjson
import pytest
import typer
from typer.testing import CliRunner

from harness.client import chatting, get, post
from harness.server import serving
from splitsecond.child.wire import Launch
from splitsecond.cli.app import app
from splitsecond.cli.engine_flags import read_template
from splitsecond.errors import PlainError
from splitsecond.settings import EngineOverrides, EngineSettings, ModelChoice, Settings
from splitsecond.worker.builder import WorkerBuilder
from tests.support.random_models import write_random_model

SOURCE = "{% for m in messages %}\n«{{ m.content }}»\n{% endfor %}\n"


@pytest.fixture
def file(tmp_path):
    file = tmp_path / "chat.jinja"
    file.write_text(SOURCE, encoding="utf-8")
    return file


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_it_reads_the_same_as_windows_saves_it(file, encoding):
    file.write_text(SOURCE, encoding=encoding, newline="\r\n")
    assert read_template(file) == SOURCE


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (None, "there is no template file"),
        (b" \n", "is empty"),
        (b"GGUF\3\0\0\0", "is not text"),
        (SOURCE.encode("cp1252"), "Save it as UTF-8"),
        (orjson.dumps({"chat_template": SOURCE}), "is JSON"),
        (b'a"' * 40_000, "too long"),
    ],
    ids=["missing", "empty", "binary", "code page", "json", "long"],
)
def test_a_bad_file_is_named(tmp_path, data, problem):
    file = tmp_path / "chat.jinja"
    if data:
        file.write_bytes(data)
    with pytest.raises(typer.BadParameter, match=problem) as refusal:
        read_template(file)
    assert str(file) in refusal.value.message


@pytest.mark.parametrize(
    ("source", "problem"), [("{% if %}", "not valid Jinja at line 1"), ("chatml", "message out")]
)
def test_a_useless_template_stops_the_load(tmp_path, source, problem):
    model = write_random_model(tmp_path / "model.gguf", "plain")
    with pytest.raises(PlainError, match=f"{problem}.* Check the file of --chat-template"):
        WorkerBuilder(Launch(model, EngineSettings(), chat_template=source), print, None, None)


@pytest.mark.parametrize("command", [[], ["lab", "prefill"]])
def test_a_remote_server_has_its_own(file, command):
    flags = [*command, "--remote", "http://127.0.0.1:1"]
    result = CliRunner().invoke(app, flags, env={"SPLITSECOND_CHAT_TEMPLATE": str(file)})
    assert "--chat-template: it cannot be used with --remote" in result.output


def test_a_restart_keeps_it_only_for_the_same_model():
    settings = Settings(ModelChoice("a", chat_template=SOURCE))
    assert EngineOverrides(quant="f16").apply(settings).model.chat_template == SOURCE
    assert EngineOverrides(model="b").apply(settings).model.chat_template is None


def test_it_serves_the_model_that_it_was_named_with_and_no_other(file, tmp_path):
    base = write_random_model(tmp_path / "base.gguf", "plain")
    base.write_bytes(base.read_bytes().replace(b".chat_template", b".something_new"))
    other = write_random_model(tmp_path / "other.gguf", "plain")
    file.write_text("{# <think> #}" + SOURCE)
    flags = ["--chat-template", str(file), "--models-dir", str(tmp_path), "--threads", "1"]

    def prompt_of(model):
        post(f"{server.url}/models/load", orjson.dumps({"model": str(model)})).raise_for_status()
        with chatting(server.url) as chat:
            return chat.ask("Hi", max_tokens=1)["rounds"][0]["prompt"]

    with serving(base, *flags) as server:
        assert prompt_of(base) == "«Hi»\n"
        in_use = next(one for one in get(f"{server.url}/models").json()["data"] if one["in_use"])
        assert in_use["abilities"] == ["reasoning"]
        assert "«" not in prompt_of(other)
        assert not any(entry["problem"] for entry in get(f"{server.url}/models").json()["data"])
