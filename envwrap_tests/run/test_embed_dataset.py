"""Adding embeddings to episodes that are on disk."""

import shutil
import types

import h5py
import numpy as np
import pytest

import envwrap
from envwrap import embed_dataset
from envwrap.cli.main import main
from envwrap.embed import settings
from envwrap_tests.support import toys
from envwrap_tests.support.helpers import assert_same, play, random_actions
from envwrap_tests.support.toy_models import Brightness

WALKER = {"name": "dmc_walker_walk", "time_limit": 20, "action_repeat": 2, "img_size": 16}


def record(folder, name, **options):
    """Two whole episodes, and one too short for a clip."""
    env = envwrap.make(name, seed=0, record=folder, **options)
    env.reset()
    play(env, random_actions(env.action_space, 23))
    env.close()
    return folder


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def embeddings(folder):
    return [episode.observations.get("clip_video") for episode in envwrap.load(folder)]


def test_a_converted_dataset_without_final_observations(tmp_path):
    embed_dataset(record(tmp_path / "recorded", **WALKER, obs_type="pixels"), Brightness())
    envwrap.convert(tmp_path / "recorded", tmp_path / "zarr", "zarr", keys=["pixels"])
    envwrap.convert(tmp_path / "zarr", tmp_path / "ours")
    assert embed_dataset(tmp_path / "ours", Brightness()) == 3
    assert_same(embeddings(tmp_path / "ours"), [rows[:-1] for rows in embeddings(tmp_path / "recorded")])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "how"),
    [
        ({"obs_type": "pixels"}, {}),
        ({"obs_type": "both", "channels_last": True, "cameras": [1, 0]}, {"stride": 2}),
        ({"obs_type": "pixels", "cameras": 1}, {"size": 32}),
        ({"obs_type": "states"}, {}),
        ({"name": "pusht", "obs_type": "dict"}, {"size": 32}),
    ],
)
def test_offline_equals_per_step_and_changes_nothing_else(tmp_path, options, how):
    folder, plain = (record(tmp_path / name, **WALKER | options) for name in ("a b", "plain"))
    live = {f"embed_{key}": value for key, value in how.items()}
    expected = embeddings(record(tmp_path / "live", **WALKER | options, embed=Brightness(), **live))
    assert embed_dataset(folder, Brightness(), **how) == 3
    assert_same(embeddings(folder), expected, 1e-6)
    assert expected[0][7].any() and embeddings(folder)[0].dtype == np.float32
    for episode, before in zip(envwrap.load(folder), envwrap.load(plain), strict=True):
        assert_same({key: episode.observations[key] for key in before.observations}, before.observations)
        for field in ("actions", "rewards", "infos", "start", "truncated"):
            assert_same(getattr(episode, field), getattr(before, field))
        assert episode.meta.pop("embedding")["model"] == "Brightness" and episode.meta == before.meta


def test_a_stacked_recording_is_drawn_again(tmp_path):
    recorder = ("recorder", {"folder": tmp_path / "stacked"})
    live = record(tmp_path / "live", **WALKER, obs_type="pixels", frame_stack=3, wrappers=[recorder])
    embed_dataset(tmp_path / "stacked", Brightness()), embed_dataset(live, Brightness(), size=224)
    assert_same(embeddings(tmp_path / "stacked"), embeddings(live))


def test_it_resumes_and_recording_goes_on(tmp_path):
    class Interrupted(Brightness):
        def embed_clips(self, clips):
            self.failure = self.stop if len(self.batches) == 2 else None
            return super().embed_clips(clips)

    before, model = contents(record(tmp_path, **WALKER, obs_type="pixels")), Interrupted()
    model.stop = KeyboardInterrupt()
    with pytest.raises(KeyboardInterrupt):
        embed_dataset(tmp_path, model)
    after = contents(tmp_path)
    assert set(after) == set(before) and sum(after[name] != before[name] for name in before) == 1
    model.stop = None
    assert embed_dataset(tmp_path, model) == 2
    record(tmp_path, **WALKER, obs_type="pixels")
    assert [embed_dataset(tmp_path, model) for _ in range(2)] == [3, 0]
    assert_same(embeddings(tmp_path)[:3], embeddings(tmp_path)[3:])


def test_models_are_never_mixed(tmp_path):
    embed_dataset(record(tmp_path, **WALKER, obs_type="pixels"), Brightness())
    old, before, retrained = embeddings(tmp_path), contents(tmp_path), Brightness()
    retrained.embed_clips = lambda clips: -Brightness().embed_clips(clips)
    with pytest.raises(ValueError, match="stride 1"):
        embed_dataset(tmp_path, Brightness(), stride=2)
    with pytest.raises(ValueError, match=r"other weights.*overwrite"):
        embed_dataset(tmp_path, retrained)
    assert contents(tmp_path) == before
    assert [embed_dataset(tmp_path, retrained, overwrite=True) for _ in range(2)] == [3, 0]
    assert_same(embeddings(tmp_path), [-vectors for vectors in old])


def test_the_command_fills_the_gaps_of_a_recording_but_replaces_nothing(tmp_path, monkeypatch, capsys):
    def run(*words):
        return main(["embed", str(tmp_path), *words]), "".join(capsys.readouterr())

    monkeypatch.setattr(settings, "load_source", lambda source: Brightness())
    whole = embeddings(record(tmp_path, **WALKER, embed="xclip", embed_size=8, embed_deferred=True))
    with h5py.File(min(tmp_path.glob("*.h5")), "r+") as file:
        del file["observations/clip_video"]
    code, message = run("--model", "viclip", "--size", "8", "--overwrite")
    assert code == 1 and "cannot be replaced" in message and message.count("\n") == 1
    assert "episodes embedded: 1" in run("--model", "xclip", "--size", "8")[1]
    assert run("--embed", "xclip", "--embed-size", "8") == (0, "No episode lacks embeddings.\n")
    assert_same(embeddings(tmp_path), whole)


def test_bad_datasets_are_named_and_left_alone(tmp_path, monkeypatch):
    def refused(folder, error, message):
        before = contents(folder)
        with pytest.raises(error, match=message):
            embed_dataset(folder, Brightness())
        assert contents(folder) == before

    with pytest.raises(FileNotFoundError, match="no dataset"):
        embed_dataset(tmp_path / "none", Brightness())
    refused(tmp_path, ValueError, "not an envwrap dataset")
    env = envwrap.wrap(toys.Counter(end=1), record=tmp_path / "nameless")
    env.reset(), env.step([0, 0])
    refused(tmp_path / "nameless", ValueError, r"\.h5: it has no recipe")

    states = record(tmp_path / "states", **WALKER)
    with h5py.File(min(states.glob("*.h5")), "r+") as file:
        file["actions"][4] = 0
    refused(states, ValueError, r"\.h5: its replay differs from the recording at step 5")

    pixels = record(tmp_path / "pixels", **WALKER, obs_type="pixels")
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda _: types.SimpleNamespace(free=0))
        refused(pixels, OSError, "No space left")
    last = max(pixels.glob("*.h5"))
    last.write_bytes(last.read_bytes()[:999])
    refused(pixels, OSError, last.name)
