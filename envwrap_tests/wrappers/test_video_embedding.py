"""The embedding wrapper and the reward from a prompt, with a model whose right answers are plain."""

import os
import pickle

import gymnasium
import numpy as np
import pytest
from PIL import Image

import envwrap
from envwrap import wrappers
from envwrap.compat import genrl
from envwrap.data.video import write_video
from envwrap.embed import embed_frames
from envwrap.vector.vector_env import awaiting_reset
from envwrap_tests.support import toys
from envwrap_tests.support.helpers import assert_same, play, random_actions, run_python
from envwrap_tests.support.toy_models import Brightness, vector_of, vectors_of, watch

CLOSE = 1e-6
STILL = np.zeros(2)
LEVELS = 20.0 * np.arange(13)  # of the counter's frames
PROMPT = "40 60 80 100 120 140 160 180"


@pytest.fixture
def model():
    return Brightness()


@pytest.fixture(params=["threads", "here", "workers"])
def path(request):
    """The options that send a vector env down each path."""
    if request.param == "threads":
        return {}
    return {"wrappers": [toys.unchanged], "workers": 0 if request.param == "here" else 2}


@pytest.mark.parametrize("stride", [1, 3])
def test_each_observation_has_its_own_last_frames_and_nothing_survives_a_reset(make, model, stride):
    env = make("counter", embed=model, embed_stride=stride)
    for _ in range(2):
        seen, _ = watch(env, 12)
        assert list(seen) == ["state", "clip_video"] and seen["clip_video"].dtype == np.float32
        assert_same(seen["clip_video"], vectors_of(LEVELS, stride), CLOSE)
    assert model.batches == [(1, 8, 3, 224, 224)] * 2 * len(range(8, 14, stride))


@pytest.mark.parametrize(
    ("name", "options", "keys"),
    [
        ("dmc_walker_walk", {"obs_type": "pixels"}, ["pixels"]),
        ("dmc_walker_walk", {"obs_type": "both", "channels_last": True}, ["state", "pixels"]),
        ("dmc_walker_walk", {"obs_type": "pixels", "cameras": [1, 0], "img_size": (24, 32)}, ["pixels"]),
        ("pusht", {"obs_type": "pixels", "dtype": "float16"}, ["pixels"]),
    ],
)
def test_observed_pixels_are_the_frames(make, model, name, options, keys):
    env = make(name, embed=model, action_repeat=2, **options)
    seen, _ = watch(env, 9)
    frames = np.moveaxis(seen["pixels"], -1 if options.get("channels_last") else 1, 1)[:, :3]
    assert list(seen) == [*keys, "clip_video"] and model.batches[0] == (1, *frames[:8].shape)
    assert_same(seen["clip_video"], vectors_of(frames), CLOSE)
    assert env.observation_space.contains(env.step(env.action_space.sample())[0])


@pytest.mark.parametrize(
    "options", [{"obs_type": "states"}, {"obs_type": "dict"}, {"obs_type": "pixels", "embed_size": 224}]
)
def test_it_draws_its_own_frames_from_the_first_camera(make, model, options):
    large = make("dmc_walker_walk", obs_type="both", img_size=224, cameras=1)
    seen, _ = watch(make("dmc_walker_walk", embed=model, cameras=1, **options), 8)
    assert_same(seen["clip_video"], vectors_of(watch(large, 8)[0]["pixels"]), CLOSE)
    assert "pixels" not in seen or seen["pixels"].shape == (9, 3, 64, 64)


def test_it_is_never_stacked_or_normalised(make, model):
    seen, _ = watch(make("counter", embed=model, frame_stack=3, normalize_obs=True), 12)
    assert seen["state"].shape == (13, 3)
    assert_same(seen["clip_video"], vectors_of(LEVELS), CLOSE)


def test_alone_on_other_peoples_envs(model):
    stacked = wrappers.FrameStack(wrappers.Pixels(toys.Counter(), 8), 2)
    assert_same(
        watch(wrappers.VideoEmbedding(stacked, model), 12)[0]["clip_video"], vectors_of(LEVELS), CLOSE
    )
    space = gymnasium.spaces.Box(0, 255, (6, 8, 8), np.uint8)
    theirs = gymnasium.wrappers.FrameStackObservation(wrappers.Pixels(toys.Counter(), 8), 2)
    theirs = gymnasium.wrappers.TransformObservation(theirs, np.concatenate, space)
    assert_same(watch(envwrap.wrap(theirs, embed=model), 12)[0]["clip_video"], vectors_of(LEVELS), CLOSE)
    env = wrappers.VideoEmbedding(toys.Assorted(), model)
    seen = [env.reset(seed=0)[0]] + [env.step(env.action_space.sample())[0] for _ in range(7)]
    frames = np.array([each["image"].transpose(2, 0, 1) for each in seen])
    assert_same(seen[-1]["clip_video"], vector_of(frames), CLOSE)


@pytest.mark.parametrize("stride", [1, 2])
def test_deferred_computes_nothing_until_the_end_and_the_recorder_stores_it(make, model, tmp_path, stride):
    options = {"embed_stride": stride, "embed_batch_size": 2, "embed_size": 8, "record": tmp_path}
    env = make("counter", end=12, embed=model, embed_deferred=True, **options)
    seen, info = watch(env, 11)
    assert not model.batches and not seen["clip_video"].any() and "clip_video" not in info
    assert_same(env.step(STILL)[4]["clip_video"], vectors_of(LEVELS, stride), CLOSE)
    assert [shape[0] for shape in model.batches] == ([2, 2, 2] if stride == 1 else [2, 1])
    for steps in (9, 3, 0):  # cut short by a reset, and by closing
        watch(env, steps)
    watch(env, 8), env.close()
    episodes = envwrap.load(tmp_path)
    assert [len(episode) for episode in episodes] == [12, 9, 3, 8]
    for episode in episodes:
        assert_same(episode.observations["clip_video"], vectors_of(LEVELS[: len(episode) + 1], stride), CLOSE)
        assert list(episode.infos) == ["success"]


def test_a_recorder_further_out_and_one_that_cannot_line_up(make, model, tmp_path):
    options = {"embed": model, "embed_deferred": True, "embed_size": 8}
    recorder = ("recorder", {"folder": tmp_path})
    watch(make("counter", **options, frame_stack=2, wrappers=[("time_limit", {"limit": 9}), recorder]), 9)
    assert_same(envwrap.load(tmp_path)[0].observations["clip_video"], vectors_of(LEVELS[:10]), CLOSE)
    users_own = toys.Bonus, type("Own", (envwrap.wrappers.Wrapper,), {})  # either may repeat actions
    for between in (("action_repeat", {"repeat": 2}), "flatten_observation", *users_own):
        with pytest.raises(ValueError, match="cannot be recorded through"):
            make("counter", **options, wrappers=[between, recorder])


def test_a_failing_model_loses_no_episode_and_stores_no_zeros(make, model, tmp_path):
    env = make("counter", end=9, embed=model, embed_deferred=True, embed_size=8, record=tmp_path)
    model.failure = MemoryError("no room")
    with pytest.raises(MemoryError):
        watch(env, 9)
    with pytest.raises(MemoryError):
        env.reset()
    with pytest.raises(MemoryError):
        watch(env, 9)
    model.failure = None
    env.reset()
    without, whole = envwrap.load(tmp_path)
    assert (len(without), list(without.observations)) == (8, ["state"])
    assert_same(whole.observations["clip_video"], vectors_of(LEVELS[:9]), CLOSE)


@pytest.mark.parametrize("deferred", [False, True])
@pytest.mark.parametrize("before", [3, 9])
def test_snapshots_carry_the_frames(make, model, tmp_path, deferred, before):
    options = {"obs_type": "pixels", "time_limit": 14, "embed": model, "embed_stride": 3}
    env = make("dmc_cheetah_run", **options, embed_deferred=deferred, record=tmp_path)
    twin, per_step = (
        make("dmc_cheetah_run", **options, embed_deferred=deferred),
        make("dmc_cheetah_run", **options),
    )
    seen, _ = watch(env, before)
    saved, actions = pickle.dumps(envwrap.snapshot(env)), random_actions(env.action_space, 14 - before)
    play(env, actions[:2])
    for each in (env, twin):
        assert_same(envwrap.restore(each, pickle.loads(saved)), {key: seen[key][-1] for key in seen})
    assert_same(play(twin, actions), play(env, actions))

    cut, resumed = (episode.observations for episode in envwrap.load(tmp_path))
    assert_same(cut["clip_video"], vectors_of(cut["pixels"], 3), CLOSE)
    whole = np.concatenate([seen["pixels"], resumed["pixels"][1:]])
    assert_same(resumed["clip_video"], vectors_of(whole, 3)[before:], CLOSE)
    start = envwrap.load(tmp_path)[1].start
    replayed = [envwrap.restore(per_step, start), *(per_step.step(action)[0] for action in actions)]
    assert_same([each["clip_video"] for each in replayed], list(resumed["clip_video"]), CLOSE)


def test_a_deferred_env_refuses_a_snapshot_without_the_earlier_frames(make, model):
    env, deferred = make("counter", embed=model), make("counter", end=9, embed=model, embed_deferred=True)
    watch(env, 9), watch(deferred, 8)
    with pytest.raises(ValueError, match="earlier frames"):
        envwrap.restore(deferred, envwrap.snapshot(env))
    assert_same(deferred.step(STILL)[4]["clip_video"], vectors_of(LEVELS[:10]), CLOSE)


@pytest.mark.parametrize("deferred", [False, True])
@pytest.mark.slow
def test_a_vector_env_equals_single_envs_with_one_batch_and_one_model(make, model, path, tmp_path, deferred):
    options = {"obs_type": "pixels", "img_size": 16, "time_limit": 10, "embed_deferred": deferred}
    prompt = [] if deferred else [("prompt_reward", {"text": PROMPT})]
    stack = path | {"wrappers": prompt + path.get("wrappers", [])}
    envs = make("dmc_cheetah_run", 3, embed=model, seed=5, record=tmp_path, **options, **stack)
    singles = [
        make("dmc_cheetah_run", embed=Brightness(), seed=5 + i, wrappers=prompt, **options) for i in range(3)
    ]
    envs.reset(), [single.reset() for single in singles]
    for count, actions in enumerate(random_actions(envs.action_space, 22), 1):
        if count == 14:  # from here on, env 1 is out of step with the others
            envs.reset(options={"reset_mask": np.array([False, True, False])}), singles[1].reset()
        if count == 20:
            envwrap.restore(envs, envwrap.snapshot(envs))
        ended = awaiting_reset(envs)
        observations, rewards, *_, infos = envs.step(actions)
        for i, single in enumerate(singles):
            observation, reward, *_, info = (
                (single.reset()[0], 0.0, {}) if ended[i] else single.step(actions[i])
            )
            assert_same(
                ({key: value[i] for key, value in observations.items()}, rewards[i]),
                (observation, reward),
                CLOSE,
            )
            assert_same({key: infos[key][i] for key in info}, info, CLOSE)
        if count == 10:
            sizes = [shape[0] for shape in model.batches]
            assert sizes == [3] * 4 if not deferred else sum(sizes) == 12 and max(sizes) <= 8
    envs.close()
    whole = [episode.observations for episode in envwrap.load(tmp_path)]
    assert len(whole) == 10
    for observations in whole:
        count = len(observations["pixels"])
        assert len(observations["clip_video"]) == count
        assert_same(observations["clip_video"][7:], vectors_of(observations["pixels"])[7:], CLOSE)


@pytest.mark.slow
def test_a_vector_envs_model_may_fail_and_recover(make, model, path):
    prompt = [("prompt_reward", {"video": np.zeros((4, 8, 8, 3), np.uint8)}), *path.get("wrappers", [])]
    options = {"embed_size": 8, "time_limit": 8, "normalize_obs": True, **path, "wrappers": prompt}
    envs = make("dmc_cartpole_swingup", 3, embed=model, autoreset_mode="same_step", **options)
    assert [shape[0] for shape in model.batches] == [1]  # the example is embedded once
    model.failure = MemoryError("no room")
    with pytest.raises(MemoryError, match="no room"):
        watch(envs, 7)
    model.failure = None
    seen, info = watch(envs, 8)
    assert not seen["clip_video"][8].any() and info["final_info"]["task_reward"].shape == (3,)
    assert_same([np.linalg.norm(final["clip_video"]) for final in info["final_obs"]], [1.0] * 3, CLOSE)


def test_the_reward_is_the_cosine_of_the_clip_that_the_step_ends(make, model):
    env = make(
        "counter", embed=model, wrappers=[("prompt_reward", {"text": PROMPT}), "episode_statistics"], end=12
    )
    env.reset()
    _, rewards, *_, infos = zip(*[env.step(STILL) for _ in range(12)], strict=True)
    assert_same(rewards, list(vectors_of(LEVELS)[1:] @ vector_of(LEVELS[2:10])), CLOSE)
    assert rewards[:6] == (0,) * 6 and np.argmax(rewards) == 8 and type(rewards[8]) is float
    assert [info["task_reward"] for info in infos] == list(range(1, 13))
    assert infos[-1]["episode"]["r"] == pytest.approx(sum(rewards))


@pytest.mark.parametrize(
    "form", ["channels last", "channels first", "-my vidéo: 1.mp4", "a.gif", "still.png"]
)
def test_an_example_video(make, model, tmp_path, form):
    frames = np.arange(30, 180, 10, dtype=np.uint8)[:, None, None, None] * np.ones((16, 24, 3), np.uint8)
    video, levels = tmp_path / form, frames[::2, 0, 0, 0]
    if form.startswith("channels"):
        video = frames if form == "channels last" else list(frames.transpose(0, 3, 1, 2))
    elif form == "still.png":
        Image.fromarray(frames[5]).convert("RGBA").save(video)
        levels = [80] * 8
    else:
        write_video(video, frames, 10)
    env = make("counter", embed=model, wrappers=[("prompt_reward", {"video": video})])
    watch(env, 7)
    assert env.step(STILL)[1] == pytest.approx(vector_of(LEVELS[1:9]) @ vector_of(levels), abs=2e-3)


def test_embed_frames(model):
    frames = np.random.default_rng(0).integers(0, 256, (30, 6, 5, 3), np.uint8)
    assert_same(embed_frames(model, frames, stride=2), vectors_of(frames.transpose(0, 3, 1, 2), 2), CLOSE)
    assert [shape[0] for shape in model.batches] == [8, 4]
    assert_same(embed_frames(model, frames[:3]), np.zeros((3, 25)))
    assert embed_frames(model, []).shape == (0, 25)
    with pytest.raises(ValueError, match="uint8"):
        embed_frames(model, frames / 255)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"embed": "vclip"}, "viclip, viclip-l14, internvideo2, xclip"),
        ({"embed": True}, "lacks num_frames"),
        ({"embed": Brightness}, "the class Brightness"),
        ({"embed": "xclip", "embed_precision": "int8"}, "float16"),
        ({"embed_strid": 2}, "embed_stride"),
        ({"embed_stride": 0}, "embed_stride"),
        ({"embed_size": 5000}, "embed_size"),
        ({"embed_deferred": "no"}, "True or False"),
        ({"embed_device": "cpu"}, "not with a model object"),
        ({"wrappers": ["prompt_reward"]}, "either text or video"),
        ({"wrappers": [("prompt_reward", {"text": " "})]}, "some words"),
        ({"wrappers": [("prompt_reward", {"video": []})]}, "no frames"),
        ({"wrappers": [("prompt_reward", {"video": __file__})]}, "not a video"),
        ({"wrappers": [("prompt_reward", {"text": PROMPT})], "embed": None}, "needs an env with embeddings"),
        ({"wrappers": [("prompt_reward", {"text": PROMPT})], "embed_deferred": True}, "cannot be deferred"),
        ({"wrappers": [("prompt_reward", {"text": PROMPT})], "normalize_reward": True}, "after it"),
        ({"wrappers": [("prompt_reward", {"text": "1 2"})]}, r"shape \(1, 25\)"),
        ({"wrappers": [("prompt_reward", {"text": "nan " * 8})]}, "NaN"),
    ],
)
def test_bad_options(make, model, options, message):
    with pytest.raises(ValueError, match=message):
        make("counter", **{"embed": model, **options})


def test_what_cannot_be_embedded_or_named(make, model):
    with pytest.raises(ValueError, match="Embeddings need an env with render_mode"):
        envwrap.wrap(gymnasium.make("Pendulum-v1"), embed=model)
    with pytest.raises(ValueError, match="already has clip_video"):
        envwrap.wrap(make("counter", embed=model), embed=model)
    with pytest.raises(ValueError, match="video model is an object"):
        envwrap.recipe(make("counter", embed=model))


@pytest.mark.slow
def test_torch_is_imported_only_for_a_model_and_its_absence_is_explained():
    code = """
        import sys, envwrap
        envwrap.make("dmc_pendulum_swingup").reset()
        assert not {"torch", "transformers"} & set(sys.modules)
        sys.modules["torch"] = None
        try:
            envwrap.make("dmc_pendulum_swingup", embed="xclip")
        except ImportError as error:
            print(error)
    """
    assert "the extra 'embed'. Run: pip install" in run_python(code).stdout


@pytest.mark.parametrize(("name", "obs_type"), [("walker_walk", "pixels"), ("walker_walk", "states")])
def test_genrls_accumulation_gives_a_vector_a_step_and_forgets_at_a_reset(model, name, obs_type):
    env = genrl.make(name, obs_type, 2, 0, 16, True, False, "cpu", embed=model, time_limit=22)
    large = genrl.make(name, "pixels", 2, 0, 16 if obs_type == "pixels" else 224)
    assert env.accumulate and (env.n_frames, env.viclip_emb_dim) == (8, 25)
    assert not getattr(large, "accumulate", False) and "clip_video" not in large.obs_space
    actions = random_actions(env.act_space["action"], 11)
    for steps in (9, 11):  # the first episode is never processed
        seen, frames = (
            [each.reset()[1], *(each.step(a)[1] for a in actions[:steps])] for each in (env, large)
        )
    frames = np.array([obs["observation"] for obs in frames])
    assert seen[-1]["is_last"] and not model.batches and not any(obs["clip_video"].any() for obs in seen)
    assert all(space.contains(np.asarray(seen[-1][key])) for key, space in env.obs_space.items())
    assert_same(env.process_episode(frames), vectors_of(frames), CLOSE)
    model.batches.clear()
    assert_same(env.process_accumulate(3), (list(vectors_of(frames)), "clip_video"), CLOSE)
    assert env.accumulate and env.process_accumulate() == ([], "clip_video")
    assert [shape[0] for shape in model.batches] == [3, 2]


def test_genrls_large_frames_in_parts_and_at_each_step(model):
    env = genrl.make(
        "cheetah_run", "pixels", 2, 0, viclip_encode=True, clip_hd_rendering=True, embed=model, embed_stride=2
    )
    actions, parts = random_actions(env.act_space["action"], 10), []
    env.reset()
    for action in actions:
        env.step(action)
        parts += env.process_accumulate()[0]
    assert model.batches == [(1, 8, 3, 224, 224)] * 2
    env.close()
    env = genrl.make("cheetah_run", "pixels", 2, 0, 64, True, True, embed=model, embed_stride=2)
    env.accumulate = False
    seen = [env.reset()[1], *(env.step(action)[1] for action in actions)]
    assert seen[0]["observation"].shape == (3, 64, 64) and seen[-1]["clip_video"].any()
    assert_same([obs["clip_video"] for obs in seen], parts, CLOSE)


def test_genrls_default_model(tmp_path):
    genrl.make("walker_walk", "states", 2, 0, device="cuda").close()  # without embeddings it means nothing
    with pytest.raises((OSError, ImportError), match=r"InternVideo2-Stage2_1B|extra 'embed'"):
        genrl.make("walker_walk", "states", 2, 0, viclip_encode=True, embed_weights=os.fspath(tmp_path))
