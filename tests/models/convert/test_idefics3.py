"""Tests of the conversion of Idefics3 and its projector, against forward passes in NumPy."""

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file, save_file

from harness.pictures import circle_png
from splitsecond.errors import PlainError
from splitsecond.models.convert import checkpoint
from splitsecond.models.convert.conversion import convert, convert_projector
from tests.support.checkpoints import (
    EDGE,
    PICTURE_MARKERS,
    PICTURE_TEMPLATE,
    TOWER,
    last_logits,
    tile_embeddings,
    write_idefics3,
)
from tests.support.vision import Viewer, saved


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "tiny"


def converted(folder, quant="f32"):
    described, out = checkpoint.read(folder, str(folder)), folder.parent
    projector = convert_projector(described, quant, out / "mmproj.gguf", lambda _progress: None)
    return Viewer(convert(described, quant, out / "out.gguf", lambda _progress: None), projector)


def tiles_among(parts):
    return [part for part in parts if not isinstance(part, list)]


@pytest.mark.parametrize("quant", ["f32", "q8_0"])
def test_a_tile_is_encoded_as_in_the_original_layout(folder, quant):
    _, weights = write_idefics3(folder)
    projector = converted(folder, quant).projector
    rgb = np.random.default_rng(0).integers(0, 256, (EDGE, 2 * EDGE, 3), np.uint8)
    *halves, _whole = tiles_among(projector.cut(saved(Image.fromarray(rgb))))
    encodings = [projector.encode(tile, lambda: False) for tile in halves]
    for encoded, pixels in zip(encodings, np.hsplit(rgb, 2), strict=True):
        expected = tile_embeddings(weights, pixels)
        assert expected.std() > 1
        # The engine's GELU and attention round to F16, whatever the weights are.
        np.testing.assert_allclose(encoded.embeddings, expected.ravel(), rtol=0, atol=0.03)


def test_the_language_model_reads_a_tile_as_the_original_does(folder):
    config, weights = write_idefics3(folder, model_type="smolvlm")
    viewer = converted(folder)
    tile = tiles_among(viewer.projector.cut(circle_png("red")))[0]
    _, logits = viewer.read([[5, 6], tile, [7, 8]])

    table = weights["model.embed_tokens.weight"]
    rows = np.reshape(viewer.projector.encode(tile, lambda: False).embeddings, (tile.tokens, -1))
    weights["model.embed_tokens.weight"] = np.concatenate([table, rows])
    tokens = [5, 6, *range(len(table), len(table) + tile.tokens), 7, 8]
    expected = last_logits(config, weights, tokens, 10_000 ** (-np.arange(0, 16, 2) / 16))
    np.testing.assert_allclose(logits, expected, rtol=0, atol=1e-3)


def test_the_template_is_the_processors_and_an_utterance_ends_a_turn(folder):
    write_idefics3(folder)
    viewer = converted(folder)
    assert viewer.model.metadata("tokenizer.chat_template") == PICTURE_TEMPLATE
    assert viewer.vocabulary.ends_turn(viewer.vocabulary.special_tokens["<end_of_utterance>"].token)


@pytest.mark.parametrize(
    ("size", "tiles"),
    [((1, 1), 5), ((900, 700), 5), ((200, 400), 3), ((1536, 1), 3), ((1, 1536), 3)],
)
def test_a_picture_of_any_shape_has_at_most_five_tiles(folder, size, tiles):
    write_idefics3(folder)
    parts = converted(folder).projector.cut(saved(Image.new("RGB", size)))
    assert len(tiles_among(parts)) == tiles


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"markers": PICTURE_MARKERS[:1]}, "<global-img>"),
        ({"tower": TOWER | {"hidden_act": "relu"}}, "relu"),
        ({"tower": TOWER | {"image_size": 2 * EDGE}}, "another size"),
        ({"text_config": {"model_type": "qwen2"}}, "qwen2"),
        ({"quantization_config": {"bits": 4}}, "already quantised"),
    ],
)
def test_what_cannot_be_converted_faithfully_is_sent_to_a_gguf(folder, changes, reason):
    write_idefics3(folder, **changes)
    with pytest.raises(PlainError, match=f"(?s){reason}.*Use a GGUF of it"):
        converted(folder)


def test_a_missing_part_is_named(folder):
    write_idefics3(folder)
    weights = load_file(folder / "model.safetensors")
    del weights["model.vision_model.post_layernorm.bias"]
    save_file(weights, folder / "model.safetensors")
    with pytest.raises(PlainError, match=r"lacks weights, such as v\.post_ln\.bias"):
        converted(folder)
    (folder / "preprocessor_config.json").unlink()
    with pytest.raises(PlainError, match="has no preprocessor_config"):
        converted(folder)
