"""Recordings that other programs have opened, added to or thinned out."""

import json

import h5py
import numpy as np
import pytest

import envwrap
from envwrap_tests.support.toy_datasets import counting, noted, record, two_counts


@pytest.mark.parametrize("settings", [{}, {"mode": "r+"}, {"locking": False}])
def test_a_recording_that_h5py_has_open(settings, tmp_path):
    source = two_counts(tmp_path / "source")
    with h5py.File(min(source.glob("*.h5")), **settings) as file:
        assert envwrap.convert(source, tmp_path / "out")["steps"] == 5
        assert np.array_equal(envwrap.load(source)[0].actions, file["actions"])


def test_what_was_added_is_carried_along_or_named(tmp_path):
    source = record(tmp_path / "source", [counting(3)])
    with h5py.File(next(source.glob("*.h5")), "r+") as file:
        file.update({"labels/good": [1, 0], "labels/by": "a model", "table": np.zeros(2, "i4,f4")})
        file.attrs["grade"] = 4
    header = json.loads((source / "envwrap.json").read_text())
    (source / "envwrap.json").write_text(json.dumps(header | {"licence": "MIT"}))
    assert noted(envwrap.convert(source, tmp_path / "out"), "no place for them: table")
    (episode,) = envwrap.load(tmp_path / "out")
    assert episode.extras["labels"]["good"].tolist() == [1, 0]
    assert episode.meta["attributes"] == {"labels/by": "a model", "grade": 4}
    assert episode.meta["dataset_attributes"] == {"licence": "MIT"}


@pytest.mark.parametrize("pattern", ["{:08}.h5", "episode{:07}.h5", "variation0002_episode{:07}.h5"])
def test_a_gap_in_numbered_episodes_is_told(pattern, tmp_path):
    record(tmp_path, [counting(1)] * 3)
    for number, path in zip((0, 2, 6), sorted(tmp_path.glob("*.h5")), strict=True):
        path.rename(tmp_path / pattern.format(number))
    with pytest.warns(UserWarning, match="are missing: 1, 3 to 5"):
        assert len(envwrap.load(tmp_path)) == 3
