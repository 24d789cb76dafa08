"""Tests of cutting a picture into tiles, encoding them, and prefilling them."""

import ctypes
import gc
import itertools
import weakref
from concurrent.futures import ThreadPoolExecutor

import llama_cpp
import numpy as np
import pytest
from llama_cpp import mtmd_cpp
from PIL import Image

from splitsecond.errors import PlainError, RefusalError
from splitsecond.worker.backend import BatchEntry, ComputeError
from tests.support.random_vision import (
    GRID_KINDS,
    TOKEN_EDGE,
    write_grid_projector,
    write_language_model,
    write_non_causal_projector,
)
from tests.support.vision import Viewer, saved

TEXT = [5, 6, 7]


@pytest.fixture
def model(tmp_path):
    return write_language_model(tmp_path / "m.gguf", "qwen2vl")


@pytest.fixture
def projector(tmp_path):
    return write_grid_projector(tmp_path / "mmproj.gguf")


@pytest.fixture
def viewer(model, projector):
    return Viewer(model, projector)


@pytest.fixture(params=GRID_KINDS)
def any_viewer(request, tmp_path, projector):
    return Viewer(write_language_model(tmp_path / "any.gguf", request.param), projector)


def noise(across, down):
    """Return a PNG that takes the given number of tokens."""
    shape = (down * TOKEN_EDGE, across * TOKEN_EDGE, 3)
    return saved(Image.fromarray(np.random.default_rng(across).integers(0, 256, shape, np.uint8)))


def two_pictures(viewer):
    """Return a prompt of 3 + 1 + 12 + 1 + 3 tokens, and then 1 + 9 + 1 + 3."""
    cut = viewer.projector.cut
    return [TEXT, *cut(noise(4, 3)), TEXT, *cut(noise(9, 1)), TEXT]


def as_the_engine_reads(viewer, parts):
    """Prefill at the positions that llama.cpp's helper gives, in a context that knows no tile."""
    backend, position = viewer.backend.isolated_context(256), llama_cpp.llama_pos()
    for part in parts:
        if isinstance(part, list):
            [logits] = backend.decode([BatchEntry(0, position.value, part, 1)], 2)
            position.value += len(part)
        else:
            places = (part.projector, backend.handle, part.chunk, position.value, 0)
            assert not mtmd_cpp.mtmd_helper_eval_chunk_single(
                *places, 256, False, ctypes.pointer(position)
            )
    return np.array(logits)


def assert_reads_on(viewer, seq_id, count, before, after=(TEXT,)):
    _, logits = viewer.read(after, seq_id, count)
    np.testing.assert_allclose(logits, as_the_engine_reads(viewer, [*before, *after]), atol=1e-4)


def test_a_picture_is_its_tiles_and_the_tokens_that_wrap_them(viewer):
    start, tile, end = viewer.projector.cut(noise(4, 3))
    markers = viewer.vocabulary.special_tokens
    assert start + end == [markers[f"<|vision_{name}|>"].token for name in ("start", "end")]
    assert tile.tokens == 12


@pytest.mark.parametrize("data", [b"", noise(4, 3)[:-200], saved(Image.new("L", (9, 9)), "WEBP")])
def test_only_a_whole_png_or_jpeg_is_cut(viewer, data):
    with pytest.raises(RefusalError, match="damaged"):
        viewer.projector.cut(data)


def test_a_tile_is_freed_when_nothing_refers_to_it(viewer, monkeypatch):
    freed, free = [], mtmd_cpp.mtmd_input_chunk_free
    monkeypatch.setattr(mtmd_cpp, "mtmd_input_chunk_free", lambda c: freed.append(c) or free(c))
    _, tile, _ = viewer.projector.cut(noise(4, 3))
    viewer.read([tile])
    chunk, reference = tile.chunk, weakref.ref(tile)
    assert not freed
    del tile
    gc.collect()
    assert (freed, reference()) == ([chunk], None)


def test_an_encoding_stops_midway_and_the_next_is_whole(viewer):
    _, tile, _ = viewer.projector.cut(noise(4, 3))
    looks = itertools.count()
    whole = viewer.projector.encode(tile, lambda: next(looks) < 0)
    assert next(looks) > 5
    looks = itertools.count()
    assert viewer.projector.encode(tile, lambda: next(looks) == 2) is None
    assert next(looks) == 3
    assert viewer.projector.encode(tile, lambda: False).embeddings[:] == whole.embeddings[:]


def test_another_thread_can_cut_in_the_middle_of_an_encoding(viewer):
    projector, cuts = viewer.projector, []
    _, tile, _ = projector.cut(noise(4, 3))
    with ThreadPoolExecutor() as pool:
        crowded = projector.encode(
            tile, lambda: bool(cuts.append(pool.submit(projector.cut, noise(4, 3)).result(30)))
        )
    assert crowded.embeddings[:] == projector.encode(cuts[3][1], lambda: False).embeddings[:]


def test_grids_are_counted_in_tokens(any_viewer):
    parts = two_pictures(any_viewer)
    count, _ = any_viewer.read(parts)
    assert count == any_viewer.backend.truncate(0, count) == 34
    assert_reads_on(any_viewer, 0, count, parts)


@pytest.mark.parametrize(("kept", "count"), [(1, 3), (2, 4), (3, 16), (5, 20), (7, 30), (8, 31)])
def test_a_sequence_is_cut_back_to_either_side_of_a_grid(any_viewer, kept, count):
    backend, parts = any_viewer.backend, two_pictures(any_viewer)
    any_viewer.read(parts[:kept])
    checkpoint = backend.save(0, partial=True)
    any_viewer.read(parts[kept:], 0, count)
    if backend.memory == "recurrent":
        assert backend.min_kept(0) == 34
        assert backend.restore(0, checkpoint, partial=True)
        assert backend.min_kept(0) == count
    assert backend.truncate(0, count) == count
    assert_reads_on(any_viewer, 0, count, parts[:kept], [TEXT, *parts[5:]])


@pytest.mark.parametrize("count", [5, 8, 15, 22, 29, 35])
def test_a_part_of_a_grid_or_more_than_there_is_cannot_be_kept(any_viewer, count):
    any_viewer.read(two_pictures(any_viewer))
    assert any_viewer.backend.truncate(0, count) == 0
    assert_reads_on(any_viewer, 0, 0, [], [TEXT * 12, TEXT])


def test_a_copy_and_a_saved_state_know_their_grids(any_viewer, projector):
    backend, parts = any_viewer.backend, two_pictures(any_viewer)
    count, _ = any_viewer.read(parts)
    state = backend.save(0)
    assert backend.size(0) == len(state)
    backend.copy_sequence(0, 1)
    backend.truncate(0, 0)
    assert_reads_on(any_viewer, 1, count, parts)

    restarted = Viewer(any_viewer.model.path, projector)
    assert restarted.backend.restore(2, bytes(state))
    assert_reads_on(restarted, 2, count, parts)
    assert not restarted.backend.restore(3, bytes(state[100:]))
    assert_reads_on(restarted, 3, 0, [], [TEXT * 12, TEXT])


def test_one_step_serves_sequences_with_and_without_grids(any_viewer):
    parts = two_pictures(any_viewer)
    counts = [any_viewer.read(parts, 0)[0], any_viewer.read([TEXT * 12], 1)[0]]
    rows = any_viewer.backend.decode([BatchEntry(n, counts[n], [9], 1) for n in (0, 1)], 2)
    for row, before in zip(rows, [parts, [TEXT * 12]], strict=True):
        np.testing.assert_allclose(row, as_the_engine_reads(any_viewer, [*before, [9]]), atol=1e-4)


def test_a_tile_may_be_longer_than_a_step_but_not_than_the_pool(model, projector):
    viewer = Viewer(model, projector, cells=2560)
    _, tile, _ = viewer.projector.cut(noise(50, 44))
    count, _ = viewer.read([TEXT, tile])
    assert count == 2203
    with pytest.raises(ComputeError, match="reading a picture"):
        viewer.read([tile], 0, count)
    assert viewer.backend.truncate(0, count) == count


def test_a_non_causal_tile_is_made_to_fit_a_step_and_text_stays_causal(tmp_path):
    model = write_language_model(tmp_path / "m.gguf", "llama")
    viewer = Viewer(model, write_non_causal_projector(tmp_path / "mmproj.gguf"))
    parts = viewer.projector.cut(noise(40, 40))
    assert 400 < parts[1].tokens <= 512
    count, _ = viewer.read(parts)
    viewer.backend.copy_sequence(0, 1)
    at_once, one_by_one = viewer.read([TEXT], 0, count), viewer.read([[5], [6], [7]], 1, count)
    np.testing.assert_allclose(at_once[1], one_by_one[1], atol=1e-4)

    viewer.backend = viewer.backend.isolated_context(256)
    with pytest.raises(ComputeError, match="do not fit a step of 256"):
        viewer.read(parts)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.unlink(), "Cannot read .*mmproj.gguf: No such file"),
        (lambda path: path.write_bytes(b"<html>"), "is not a GGUF file"),
        (lambda path: path.write_bytes(path.read_bytes()[:4]), "truncated or damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:300]), "truncated or damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:-40]), "truncated or damaged"),
        (lambda path: write_language_model(path, "llama"), "is not a vision projector"),
        (lambda path: write_grid_projector(path, width=64), "projector of another model than m"),
        (lambda path: write_grid_projector(path, kind="novel"), "this engine does not know"),
        (lambda path: write_grid_projector(path, kind="gemma3"), "is damaged, or is not"),
    ],
)
def test_a_file_that_will_not_do_says_why(model, projector, spoil, message):
    spoil(projector)
    with pytest.raises(PlainError, match=message):
        Viewer(model, projector)
