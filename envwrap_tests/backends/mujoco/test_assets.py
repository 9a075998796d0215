"""The cache of converted textures and meshes."""

import numpy as np

from envwrap.render.mujoco.assets import _cache_by_contents


def test_equal_arrays_share_a_result_and_the_least_recently_used_is_dropped():
    converted = []

    @_cache_by_contents(maxsize=2)
    def convert(array):
        converted.append(array.item())
        return array.item()

    values = [0, 1, 0, 2, 0, 1]
    assert [convert(np.array([value])) for value in values] == values
    assert converted == [0, 1, 2, 1]
