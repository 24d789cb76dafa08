"""Tests of `splitsecond pull`, against a stand-in for the hub."""

import asyncio
import os
import resource
import signal
import socket
import subprocess
from pathlib import Path

import gguf
import huggingface_hub
import psutil
import pytest
from filelock import FileLock

from harness import MODEL
from harness.server import COMMAND, environment, has_ended, wait_for
from splitsecond.errors import PlainError
from splitsecond.models.cache import atomic_write
from splitsecond.models.catalogue import Catalogue
from splitsecond.models.gguf_files import models_among, pick, projector_beside
from splitsecond.models.prepare import prepare, remove_leftovers
from splitsecond.settings import ModelChoice
from tests.support.checkpoints import write_checkpoint
from tests.support.commands import plain_error, pulled, splitsecond
from tests.support.hub import stand_in_hub
from tests.support.real_worker import RealWorker
from tests.support.towers import write_idefics3

pytestmark = pytest.mark.slow


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with stand_in_hub() as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hf" / "hub"))
        monkeypatch.setenv("HF_HUB_OFFLINE", "0")
        yield hub


@pytest.fixture
def models(tmp_path):
    return ["--models-dir", str(tmp_path / "models")]


def files_in(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def split(model, folder):
    reader = gguf.GGUFReader(model)
    folder.mkdir()
    writer = gguf.GGUFWriter(folder / "tiny-F16.gguf", "llama", split_max_tensors=12)
    for name, field in reader.fields.items():
        if not name.startswith("GGUF.") and name != "general.architecture":
            writer.add_key_value(name, field.contents(), *field.types)
    for tensor in reader.tensors:
        writer.add_tensor(tensor.name, tensor.data)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return files_in(folder)


@pytest.mark.parametrize(
    ("quant", "expected"),
    [
        (None, "m.Q4_K_M.gguf"),
        ("f16", "m-fp16.gguf"),
        ("bf16", "m-BF16.gguf"),
        ("q4_0", "m-q4_0.gguf"),
        ("q8_0", "Q8_0/m-00001-of-00002.gguf"),
        ("ud-q4_k_xl", "m-UD-Q4_K_XL.gguf"),
        ("m-q4_0_4_8.gguf", "m-Q4_0_4_8.gguf"),
        ("q4_k", None),
        ("f32", None),
    ],
)
def test_a_tag_picks_its_own_file_and_no_look_alike(quant, expected):
    names = [
        *("m-BF16.gguf", "m-fp16.gguf", "m-Q4_0_4_8.gguf", "m-q4_0.gguf", "m.Q4_K_M.gguf"),
        *("m-UD-Q4_K_XL.gguf", "mmproj-F32.gguf", "README.md"),
        *("Q8_0/m-00002-of-00002.gguf", "Q8_0/m-00001-of-00002.gguf"),
    ]
    assert pick(models_among(names), quant) == expected


@pytest.mark.parametrize("name", [["acme/m:Q8_0"], ["acme/m", "--quant", "q8_0"]])
def test_one_file_is_downloaded_and_then_found_without_the_network(hub, models, name):
    hub.repositories["acme/m"] = {"m-Q4_0.gguf": b"GGUF four", "m-Q8_0.gguf": b"GGUF eight"}
    first = splitsecond("pull", *name, *models)
    assert "Downloading m-Q8_0.gguf… 100%" in first.stderr
    assert hub.downloaded == ["m-Q8_0.gguf"]
    hub.requests.clear()
    assert pulled(*name, *models).read_bytes() == b"GGUF eight"
    assert hub.requests == []


def test_a_split_model_is_downloaded_whole_and_runs(hub, models, tiny_model, tmp_path):
    parts = split(tiny_model, tmp_path / "parts")
    hub.repositories["acme/m"] = {f"F16/{name}": data for name, data in parts.items()}
    path = pulled("acme/m:f16", *models)
    assert path.name == "tiny-F16-00001-of-00002.gguf"
    assert RealWorker(path).ask("Hi").text == RealWorker(tiny_model).ask("Hi").text

    second = path.with_name("tiny-F16-00002-of-00002.gguf")
    second.unlink()
    assert second.name in plain_error(splitsecond("pull", path))
    assert pulled("acme/m:f16", *models) == path
    assert second.exists()


def test_safetensors_are_converted_and_then_found_without_the_network(hub, models, tmp_path):
    write_checkpoint(tmp_path / "tiny")
    hub.repositories["acme/tiny"] = files_in(tmp_path / "tiny")
    path = pulled("acme/tiny", *models)
    hub.requests.clear()
    assert (path.name, pulled("acme/tiny:q8_0", *models)) == ("tiny-Q8_0.gguf", path)
    assert hub.requests == []


def test_a_vision_model_is_converted_with_its_projector_and_never_found_without(
    hub, models, tmp_path
):
    write_idefics3(tmp_path / "tiny")
    hub.repositories["acme/tiny"] = files_in(tmp_path / "tiny")
    path = pulled("acme/tiny", *models)
    projector = projector_beside(path)
    assert projector.name == "mmproj-tiny-F16.gguf"
    assert projector_beside(pulled("acme/tiny:f32", *models)).name == "mmproj-tiny-F32.gguf"
    hub.requests.clear()
    assert (pulled("acme/tiny", *models), hub.requests) == (path, [])
    projector.unlink()
    assert projector_beside(pulled("acme/tiny", *models)) == projector


@pytest.mark.parametrize("name", ["m-Q8_0.gguf", "Q8_0/m-Q8_0.gguf"])
def test_a_gguf_is_downloaded_with_its_projector_and_never_found_without(hub, models, name):
    names = [name, "mmproj-F32.gguf", "mmproj-F16.gguf"]
    hub.repositories["acme/m"] = {name: f"GGUF {name}".encode() for name in names}
    projector = projector_beside(pulled("acme/m", *models))
    assert hub.downloaded == [name, "mmproj-F16.gguf"]
    hub.requests.clear()
    assert (projector_beside(pulled("acme/m", *models)), hub.requests) == (projector, [])
    projector.unlink()
    assert projector_beside(pulled("acme/m", *models)).read_bytes() == b"GGUF mmproj-F16.gguf"


def test_another_architecture_is_refused_before_its_weights_are_downloaded(hub, models, tmp_path):
    write_checkpoint(tmp_path / "other", model_type="qwen3")
    hub.repositories["acme/other"] = files_in(tmp_path / "other")
    assert "Use a GGUF of it" in plain_error(splitsecond("pull", "acme/other", *models))
    assert all(name.endswith(".json") for name in hub.downloaded)


def test_a_folder_whose_files_changed_is_converted_again(models, tmp_path):
    write_checkpoint(tmp_path / "tiny")
    before = pulled(tmp_path / "tiny", "--quant", "f16", *models)
    (tmp_path / "tiny" / "generation_config.json").write_text('{"top_k": 3}')
    after = pulled(tmp_path / "tiny", "--quant", "f16", *models)
    assert after.read_bytes() != before.read_bytes()


@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_download_leaves_no_model_and_no_process(
    hub, models, tmp_path, interruption
):
    hub.repositories["acme/m"] = {"m.gguf": b"GGUF" * 1000}
    hub.flowing.clear()
    command = [COMMAND, "pull", "acme/m", *models]
    with subprocess.Popen(command, env=environment(), stderr=subprocess.PIPE, text=True) as process:
        assert hub.stalled.wait(60)
        [child] = psutil.Process(process.pid).children()
        process.send_signal(interruption)
        wait_for(lambda: has_ended(child))
        assert "Traceback" not in process.stderr.read()
    assert not list(tmp_path.rglob("*.gguf"))
    hub.flowing.set()
    assert pulled("acme/m", *models).read_bytes() == b"GGUF" * 1000
    assert not list(tmp_path.rglob("*.incomplete"))


def test_leftovers_are_removed_unless_someone_is_writing_them(tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    gone = ["a--dead/m.unquantised.partial", "hub/models--a--dead/blobs/e1.r.incomplete"]
    kept = [
        *("a--dead/m.gguf", "a--busy/m.partial", ".locks/a--dead"),
        *(
            "hub/models--a--dead/blobs/e2.r.incomplete",
            "hub/models--b--theirs/blobs/e.r.incomplete",
        ),
    ]
    for name in gone + kept:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    with (
        FileLock(tmp_path / ".locks/a--busy"),
        FileLock(tmp_path / "hub/.locks/models--a--dead/e2.lock"),
    ):
        remove_leftovers(tmp_path)
    assert [name for name in gone + kept if (tmp_path / name).exists()] == kept


def test_a_file_that_the_disk_has_no_room_for_is_not_downloaded(hub, models):
    hub.repositories["acme/m"] = {"m.gguf": b"GGUF"}
    hub.file_headers = {"X-Linked-Size": 2**60}
    assert "Not enough free disk space" in plain_error(splitsecond("pull", "acme/m", *models))
    assert hub.downloaded == []


@pytest.mark.parametrize(
    ("quant", "from_fraction", "reason"),
    [("f16", 0.01, "no room for"), ("q8_0", 1, "Is the disk that holds")],
)
def test_a_full_disk_leaves_nothing_and_says_so(
    tmp_path, monkeypatch, quant, from_fraction, reason
):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    write_checkpoint(tmp_path / "tiny")
    choice = ModelChoice(str(tmp_path / "tiny"), quant, tmp_path / "models")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def fill(loading):
        # The quantiser starts after the last report of converting, and inherits the limit.
        if (loading.fraction or 0) >= from_fraction:
            resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))

    try:
        with pytest.raises(PlainError, match=reason):
            prepare(choice, fill)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(choice.models_dir.glob("[!.]*/*"))
    assert gguf.GGUFReader(prepare(choice, lambda _: None)).tensors


def test_a_file_whose_name_is_not_utf8_does_not_spoil_the_list(tmp_path):
    (tmp_path / os.fsdecode(b"caf\xe9.gguf")).write_bytes(b"GGUF")
    assert asyncio.run(Catalogue(tmp_path).entries([])) == []


def test_ctrl_c_during_a_conversion_leaves_no_file(models, tmp_path):
    for name in ("model.safetensors", "config.json", "tokenizer.json"):
        folder = Path(huggingface_hub.hf_hub_download(MODEL, name)).parent
    command = [COMMAND, "pull", folder, *models]
    with subprocess.Popen(command, env=environment(), stderr=subprocess.PIPE, text=True) as process:
        assert any("Quantising" in line for line in process.stderr)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert not list((tmp_path / "models").glob("[!.]*/*"))


def test_a_file_gets_its_name_only_when_it_is_complete(tmp_path):
    with atomic_write(tmp_path / "m.gguf") as partial:
        partial.write_bytes(b"GGUF")
        assert not list(tmp_path.glob("*.gguf"))
    assert files_in(tmp_path) == {"m.gguf": b"GGUF"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["acme/unknown"], "acme/unknown is neither a path here nor a repository"),
        (
            ["acme/m", "--quant", "Q5_K_M"],
            "acme/m has no Q5_K_M file. Use acme/m:TAG with one of IQ2_XS, Q6_K.",
        ),
        (["acme/m"], "acme/m has several models"),
        (["acme/m:Q6_K", "--quant", "f16"], "disagree"),
        (["acme/empty"], "acme/empty has neither"),
    ],
)
def test_a_repository_that_will_not_do_is_named(hub, models, arguments, message):
    hub.repositories |= {"acme/m": {"m-Q6_K.gguf": b"", "m-IQ2_XS.gguf": b""}, "acme/empty": {}}
    assert message in plain_error(splitsecond("pull", *arguments, *models))


def test_no_network_names_the_repository(hub, models):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        result = splitsecond("pull", "acme/m", *models, HF_ENDPOINT=endpoint)
    assert "Cannot reach Hugging Face to download acme/m" in plain_error(result)
