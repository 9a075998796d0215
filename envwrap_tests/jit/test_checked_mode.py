"""The mode in which kernels check bounds. `make checked` runs the renderer's and the tasks' tests in it."""

import gc

import numpy as np
import pytest

from envwrap.jit.array_table import ArrayTable, find_bounds
from envwrap_tests.support.helpers import run_python
from envwrap_tests.support.stray_kernels import WAYS


@pytest.mark.slow
def test_the_last_item_is_allowed_and_the_next_is_reported():
    code = """
        import resource
        from envwrap_tests.support.stray_kernels import try_each_way
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        try_each_way()
    """
    said = run_python(code, ENVWRAP_CHECKED=1).stderr.splitlines()
    reports = [line for line in said if line.startswith("envwrap: ")]
    for (way, (_, expected)), report in zip(WAYS.items(), reports, strict=True):
        assert expected in report and "stray_kernels.py:" in report, way


def test_the_table_holds_each_array_for_as_long_as_it_lives():
    table, random, arrays = ArrayTable(), np.random.default_rng(0), []
    for _ in range(300):
        arrays.append(np.zeros(random.integers(0, 50)))
        table.add(arrays[-1], arrays[-1])
        if random.random() < 0.4:
            del arrays[random.integers(len(arrays))]
    gc.collect()
    assert table.words[0] == len(arrays)
    for array in arrays:
        start, end = array.ctypes.data, array.ctypes.data + array.nbytes
        assert (
            find_bounds(table.words, start) == find_bounds(table.words, max(end - 1, start)) == (start, end)
        )
    assert find_bounds(table.words, table.words.ctypes.data) == (0, 1 << 62)
