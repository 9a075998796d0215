"""Users' own files and folders among envwrap's."""

import h5py
import numpy as np
import pytest

import envwrap
from envwrap_tests.support.collect_fixtures import collect, lottery  # noqa: F401
from envwrap_tests.support.toy_datasets import contents, two_counts


def test_a_collections_overwrite_deletes_only_its_own_files(tmp_path):
    collect(tmp_path, 3, workers=0)
    (tmp_path / "episode0000001.h5").write_text("cut short")
    (tmp_path / "episode0000002.h5").rename(tmp_path / "best.h5")
    (tmp_path / "videos").mkdir(), (tmp_path / "x.h5").mkdir()
    names = ["policy_weights.h5", "episode1.h5", "videos/episode1.mp4", "videos/episode0000000.gif", "x.h5/a"]
    for name in names:
        (tmp_path / name).write_text("precious")
    with h5py.File(tmp_path / "model.h5", "w") as file:
        file["weights"] = np.ones(3)
    (report,) = collect(tmp_path, 1, seed=1, workers=0, overwrite=True)
    assert all((tmp_path / name).read_text() == "precious" for name in names)
    with pytest.warns(UserWarning, match=r"not episodes: episode1\.h5, model\.h5, policy_weights\.h5\.$"):
        assert [episode.meta["seed"] for episode in envwrap.load(tmp_path)] == report["kept"]
    assert len(collect(tmp_path, 2, seed=1, workers=0)[0]["kept"]) == 2


def test_another_programs_collect_json_is_kept(tmp_path):
    (tmp_path / "collect.json").write_text('{"mine": 1}')
    with pytest.raises(FileExistsError, match="something else"):
        collect(tmp_path, workers=0, overwrite=True)
    assert contents(tmp_path) == {"collect.json": b'{"mine": 1}'}


@pytest.mark.parametrize(
    ("to", "name"), [("envwrap", "x.h5"), ("npz", "x.npz"), ("aloha", "episode_7.hdf5"), ("drqv2", "x.npz")]
)
def test_a_subfolder_is_no_episode(to, name, tmp_path):
    source, out = two_counts(tmp_path / "source"), tmp_path / "out"
    envwrap.convert(source, out, to)
    (out / name).mkdir(), (out / name / "notes.txt").write_text("precious")
    assert list(map(len, envwrap.load(out))) == [3, 2]
    envwrap.convert(source, out, to, max_episodes=1, overwrite=True)
    assert len(envwrap.load(out)) == 1 and (out / name / "notes.txt").read_text() == "precious"


def test_overwrite_replaces_a_damaged_episode(tmp_path):
    envwrap.convert(source := two_counts(tmp_path / "source"), out := tmp_path / "out")
    (out / "00000001.h5").write_text("cut short")
    envwrap.convert(source, out, overwrite=True)
    assert list(map(len, envwrap.load(out))) == [3, 2]


def test_a_renamed_episode_that_is_cut_short_is_still_damaged(tmp_path):
    path = max(two_counts(tmp_path).glob("*.h5")).rename(tmp_path / "best.h5")
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(ValueError, match=r"best\.h5 is damaged"):
        list(envwrap.load(tmp_path))


def test_a_file_that_merely_holds_a_zip_is_not_called_sound(tmp_path):
    np.savez(tmp_path / "a.npz", weights=np.ones(2))
    (path := tmp_path / "a.bin").write_bytes(b"unknown" + (tmp_path / "a.npz").read_bytes())
    with pytest.raises(ValueError, match="or it is damaged"):
        envwrap.load(path)
    with pytest.raises(ValueError, match=r"is sound, .* It has weights"):
        envwrap.load(tmp_path / "a.npz")
