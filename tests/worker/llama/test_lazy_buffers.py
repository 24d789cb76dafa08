"""A KV cache takes memory only as it is used."""

import numpy as np
import psutil
import pytest

from splitsecond.worker.llama.lazy_buffers import fill
from tests.support.random_models import write_random_model
from tests.support.workers import RealWorker


@pytest.mark.parametrize("value", [0, 7])
@pytest.mark.parametrize(("start", "size"), [(1, 10), (3, 5000), (64, 300_000)])
def test_a_fill_changes_its_own_bytes_and_no_others(start, size, value):
    array = np.full(400_000, 255, np.uint8)
    expected = array.copy()
    expected[start : start + size] = value
    fill(array.ctypes.data + start, size, value)
    assert np.array_equal(array, expected)


def test_unused_cells_are_not_resident_and_change_no_logits(tmp_path):
    path = write_random_model(tmp_path / "model.gguf", "plain")
    small = RealWorker(path, threads=1)
    before = psutil.Process().memory_info().rss
    large = RealWorker(path, context=2**19, threads=1)  # Its cache takes 268 MB.
    large.ask("the cat sat")
    large.usage(clears_first=True)
    for worker in (small, large):
        worker.ask("on the mat", speculation=False)
    assert psutil.Process().memory_info().rss - before < 130e6
    assert np.array_equal(large.logits, small.logits)
    large.backend.close()
