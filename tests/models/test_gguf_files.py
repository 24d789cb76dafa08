"""Tests of how a model's projector is chosen from the names in its folder."""

import pytest

from splitsecond.models.gguf_files import projector_beside

SNAPSHOT = "models--acme--m/snapshots/abc/"


def found_among(folder, model, others):
    for name in [model, *others]:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return projector_beside(folder / model)


@pytest.mark.parametrize(
    ("model", "projector", "others"),
    [
        ("a-Q8_0.gguf", "mmproj-a-F16.gguf", ["b-Q8_0.gguf", "mmproj-b-F16.gguf"]),
        ("a-Q8_0.gguf", "mmproj-a-f16.gguf", ["mmproj-a-Q8_0.gguf", "mmproj-a-F32.gguf"]),
        ("a-F32.gguf", "mmproj-a-F32.gguf", ["mmproj-a-F16.gguf"]),
        ("a.Q4_K_M.gguf", "a.mmproj-Q8_0.gguf", ["b.gguf", "mmproj-F16.gguf"]),
        ("a-UD-Q4_K_XL.gguf", "mmproj-F16.gguf", ["a-Q8_0.gguf", "a.imatrix.gguf"]),
        ("gemma-3-4b-it-q4_0.gguf", "mmproj-model-f16-4B.gguf", []),
        ("ggml-model-Q4_K_M.gguf", "mmproj-model-f16.gguf", []),
        ("Q8_0/a-Q8_0-00001-of-00002.gguf", "mmproj-BF16.gguf", ["a-Q4_0.gguf"]),
        (SNAPSHOT + "tuned-Q8_0.gguf", SNAPSHOT + "mmproj-base-f16.gguf", []),
        (SNAPSHOT + "a-Q8_0.gguf", SNAPSHOT + "mmproj-F16.gguf", [SNAPSHOT + "mtp-a.gguf"]),
    ],
)
def test_a_model_finds_its_own(tmp_path, model, projector, others):
    assert found_among(tmp_path, model, [projector, *others]) == tmp_path / projector


@pytest.mark.parametrize(
    ("model", "others"),
    [
        ("a-Q8_0.gguf", []),
        ("a-Q8_0.gguf", ["b-Q8_0.gguf", "mmproj-F16.gguf"]),
        ("a-Q8_0.gguf", ["mmproj-b-F16.gguf"]),
        ("a-Q8_0.gguf", ["mmproj-b-F16.gguf", "mmproj-F16.gguf"]),
        ("a-Q8_0.gguf", ["mmproj-a-F16.partial"]),
        ("Qwen2.5-7B-Q8_0.gguf", ["mmproj-Qwen2.5-VL-7B-f16.gguf"]),
        ("a-1.5B-Q8_0.gguf", ["mmproj-a-15B-F16.gguf"]),
        ("a-1.5B-Q8_0.gguf", ["mmproj-a-5B-F16.gguf"]),
        ("gemma-3-1b-it-q4_0.gguf", ["mmproj-model-f16-4B.gguf"]),
        ("ggml-model-Q4_0.gguf", ["b-Q8_0.gguf", "mmproj-model-f16.gguf"]),
        ("a/a-Q8_0.gguf", ["mmproj-F16.gguf"]),
        (SNAPSHOT + "a-Q8_0.gguf", [SNAPSHOT + "b-Q8_0.gguf", SNAPSHOT + "mmproj-b-F16.gguf"]),
    ],
)
def test_a_doubtful_one_is_left(tmp_path, model, others):
    assert found_among(tmp_path, model, others) is None
