"""Everything that follows from the declaration of `make`'s options."""

import functools
import inspect
import json
import math

import gymnasium
import numpy as np
import pytest

import envwrap
from envwrap import stack
from envwrap.cli.main import main
from envwrap.core.checks import check_float
from envwrap.embed.published import MODELS
from envwrap.options import OPTIONS, Option, Stage
from envwrap_tests.public_api import OPTIONS_PAGE, options_table
from envwrap_tests.support.helpers import assert_same, play
from envwrap_tests.support.toys import Counter, Drift


@pytest.mark.parametrize("function", [envwrap.make, envwrap.make_vec, envwrap.wrap])
def test_help_shows_each_option_with_its_default_and_meaning(function):
    parameters, text = inspect.signature(function).parameters, " ".join(function.__doc__.split())
    assert (parameters["action_repeat"].default, parameters["action_repeat"].annotation) == (1, int)
    for name, option in OPTIONS.items():
        assert parameters[name].default == option.default
        assert f"{name}: {option.meaning}" in text and len(option.meaning.split()) > 4


def test_the_manuals_table_is_the_declarations():
    """To write it again: python -m envwrap_tests.public_api"""
    assert f"\n\n{options_table()}\n\n" in OPTIONS_PAGE.read_text()


def test_the_meaning_of_embed_names_every_model():
    assert all(f'"{name}"' in OPTIONS["embed"].meaning for name in MODELS)


@pytest.mark.parametrize("name", OPTIONS)
@pytest.mark.parametrize("value", [-2.5, [object()]], ids=["number", "list"])
def test_a_wrong_value_is_refused_even_where_it_has_no_effect(name, value):
    with pytest.raises(ValueError, match=f"(?i){name}|camera|video model"):
        envwrap.make("counter", **{name: value})


@pytest.mark.parametrize("name", sorted(OPTIONS.keys() - {"record", "embed_weights", "normalize_obs"}))
def test_so_is_a_wrong_word(name):
    with pytest.raises((ValueError, FileNotFoundError), match="banana"):
        envwrap.make("dmc_cartpole_swingup", **{name: [0, "banana"] if name == "cameras" else "banana"})


@pytest.mark.parametrize("keywords", [{"autoreset_mode": ""}, {"autoreset_mode": 0}, {"workers": "2"}])
def test_make_vec_refuses_wrong_values_of_its_own(keywords):
    with pytest.raises(ValueError, match=next(iter(keywords))):
        envwrap.make_vec("counter", 1, **keywords)


def test_register_checks_the_tasks_defaults():
    with pytest.raises(ValueError, match="normalize_actions"):
        envwrap.register("wrong", Counter, normalize_actions=2)


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        ("frame_skip", "action_repeat"),
        ("from_pixels", 'obs_type: .*"pixels"'),
        ("height", r"img_size: .*\(height, width\)"),
        ("width", "img_size"),
        ("camera_id", "cameras"),
        ("max_episode_steps", "time_limit"),
    ],
)
def test_another_librarys_name_gets_ours(theirs, ours):
    with pytest.raises(ValueError, match=f"Unknown option '{theirs}'. In envwrap it is {ours}"):
        envwrap.make("dmc_walker_walk", **{theirs: 2})


def test_a_task_that_has_such_a_name_gets_it(make):
    envwrap.register("tall", lambda height: Counter(start=height))
    assert make("tall", height=7).reset()[0] == 7


@pytest.fixture
def new_option(monkeypatch):
    """Adds `reward_scale` as a contributor would: one declaration, and one use in `stack.build`."""
    option = Option(Stage.OUTER, default=1.0, annotation=float, meaning="Multiply rewards by this.")
    monkeypatch.setitem(OPTIONS, "reward_scale", option)
    validated = stack._validated

    class Scale(envwrap.wrappers.ClipAction):
        def step(self, action):
            observation, reward, *rest = self.env.step(action)
            return observation, reward * self.scale, *rest

    def with_scale(env, config, outermost):
        env = Scale(env)
        env.scale = config.reward_scale
        return validated(env, config, outermost)

    monkeypatch.setattr(stack, "_validated", with_scale)


def test_a_new_option_gets_its_check_flag_and_rules(make, new_option, tmp_path, capsys):
    assert "reward_scale" not in envwrap.recipe(make("counter", reward_scale=1))
    assert envwrap.recipe(make("counter", reward_scale=3))["reward_scale"] == 3
    with pytest.raises(ValueError, match="reward_scale must be a finite number"):
        make("counter", reward_scale="3")
    assert (
        main(["rollout", "counter", "--reward-scale", "2.5", "--time-limit", "2", "--record", str(tmp_path)])
        == 0
    )
    assert "return 7.500" in capsys.readouterr().out
    assert "reward_scale" not in envwrap.load(tmp_path)[0].meta["recipe"]
    assert main(["replay", str(tmp_path), "--reward-scale", "2"]) == 1
    assert "takes no --reward-scale" in capsys.readouterr().err


def test_a_new_option_takes_no_keyword_from_a_users_task(make, new_option):
    envwrap.register("own_scale", lambda reward_scale=0, **others: Counter(start=reward_scale))
    env = make("own_scale", reward_scale=5)
    for each in (env, make(**envwrap.recipe(env))):
        assert each.reset()[0] == 5 and each.step([0, 0])[1] == 6


def test_task_kwargs_may_have_any_name_and_replay(make, tmp_path):
    envwrap.register("named", lambda dtype=0, seed=0, name=0, end=None: Counter(dtype + seed + name, end))
    own = {"dtype": 1, "seed": 20, "name": 300, "end": 323}
    env = make("named", task_kwargs=own, dtype="float64", seed=5, record=tmp_path)
    first = env.reset()[0]
    assert first == 321 and first.dtype == np.float64 and play(env, np.zeros((2, 2)))[1][2]
    recipe = envwrap.load(tmp_path)[0].meta["recipe"]
    assert (recipe["task_kwargs"], recipe["end"]) == ({"dtype": 1, "seed": 20, "name": 300}, 323)
    assert make(**recipe).reset()[0] == 321
    assert make("named", 2, workers=1, task_kwargs=own).reset()[0].tolist() == [[321], [321]]
    with pytest.raises(ValueError, match="another recipe"):
        envwrap.restore(make("named", dtype="float64", end=323), envwrap.snapshot(env))


def test_task_kwargs_and_plain_keywords_give_one_recipe(make):
    plain = make("tabletop_reach_target", obs_type="states", action_mode="ee_pose_planning")
    nested = make("tabletop_reach_target", obs_type="states", task_kwargs={"action_mode": "ee_pose_planning"})
    assert envwrap.recipe(nested) == envwrap.recipe(plain) and envwrap.recipe(plain)["time_limit"] == 25


def test_wrong_task_kwargs(make):
    with pytest.raises(ValueError, match=r"task_kwargs: 'ned'.*end"):
        make("counter", task_kwargs={"ned": 1})
    with pytest.raises(ValueError, match="end is 1 in task_kwargs, but 2 beside it"):
        make("counter", end=2, task_kwargs={"end": 1})


def test_a_factory_with_a_parameter_named_task_kwargs_goes_on_getting_it(make):
    from dm_control import suite

    envwrap.register("stock", suite.load)
    env = make("stock", domain_name="cartpole", task_name="balance", task_kwargs={"time_limit": 0.03})
    for each in (env, make(**envwrap.recipe(env))):
        each.reset()
        assert [each.step([0])[3] for _ in range(3)] == [False, False, True]


def test_task_kwargs_on_the_command_line(capsys):
    assert main(["rollout", "counter", "--task-kwargs", '{"start": 4, "end": 6}']) == 0
    assert "2 steps, return 11.000, terminated" in capsys.readouterr().out


@pytest.mark.parametrize("name", ["dmc_pendulum_swingup", "dmc_fish_upright", "pusht"])
def test_an_episode_without_a_limit_goes_on_past_the_tasks(make, name):
    env = make(name, obs_type="states", time_limit=math.inf, action_repeat=50, seed=0)
    env.reset()
    assert not any(env.step(np.zeros(env.action_space.shape))[3] for _ in range(25))
    assert env.spec.max_episode_steps is None


@pytest.mark.slow
def test_no_limit_in_a_batch_a_recipe_and_a_recording(make, tmp_path):
    envs = make("dmc_pendulum_swingup", 2, time_limit=math.inf, action_repeat=600, record=tmp_path)
    envs.reset()
    assert not any(envs.step(np.zeros((2, 1)))[3].any() for _ in range(2))
    envs.close()
    recipe = json.loads(json.dumps(envwrap.recipe(envs), allow_nan=False))
    assert recipe == envwrap.load(tmp_path)[0].meta["recipe"] == envwrap.recipe(make(**recipe))
    assert main(["replay", str(tmp_path), "--check", "--workers", "1"]) == 0


def test_no_limit_is_refused_where_it_cannot_hold(capsys):
    with pytest.raises(ValueError, match="own limit of 200"):
        envwrap.wrap(gymnasium.make("Pendulum-v1"), time_limit=math.inf)
    with pytest.raises(ValueError, match=r"for ever. Give time_limit="):
        envwrap.evaluate("zero", "dmc_pendulum_swingup", time_limit=math.inf)
    assert main(["rollout", "dmc_pendulum_swingup", "--time-limit", "inf"]) == 1
    assert "Give --time-limit" in capsys.readouterr().err
    assert main(["rollout", "counter", "--time-limit", "inf", "--end", "2"]) == 0


@pytest.mark.slow
def test_wrapping_again_changes_only_what_is_given(make, gl):
    def inner(**options):
        return make(
            "dmc_cartpole_swingup", **{"renderer": "native", "cameras": 1, "render_size": 40, **options}
        )

    def image(env):
        env.reset(seed=0)
        return env.render()

    assert_same(image(envwrap.wrap(inner(), frame_stack=2)), image(inner()))
    for change in ({"render_size": 24}, {"cameras": 0}, {"renderer": "fast"}, {"render_size": (240, 320)}):
        assert_same(image(envwrap.wrap(inner(), **change)), image(inner(**change)))
        assert not np.array_equal(image(inner(**change)), image(inner()))


def test_a_registered_stack_keeps_its_renderer(make, gl):
    envwrap.register(
        "shown", lambda: envwrap.make("dmc_cartpole_swingup", obs_type="pixels", renderer="native")
    )
    assert_same(make("shown", render_size=32).reset(seed=0), make("shown").reset(seed=0))


def test_a_tasks_own_shared_memory_is_part_of_its_recordings_and_snapshots(make, tmp_path):
    envwrap.register("shared", lambda shared_memory=False: Drift())
    env = make("shared", shared_memory=True, time_limit=1, record=tmp_path)
    first = env.reset(seed=0)[0]
    saved = envwrap.snapshot(env)
    env.step([0, 2])
    assert envwrap.load(tmp_path)[0].meta["recipe"]["shared_memory"] is True
    with pytest.raises(ValueError, match="shared_memory=True"):
        envwrap.restore(make("shared", time_limit=1), saved)
    del saved["recipe"]["shared_memory"]  # as 0.1 stored it
    assert_same(envwrap.restore(env, saved), first)


@pytest.mark.parametrize("frame_skip", [1, 3])
def test_torchrl_makes_an_env_by_its_gymnasium_id(make, frame_skip):
    from torchrl.envs import GymEnv

    theirs = GymEnv("envwrap.gym:dmc_walker_walk-v0", frame_skip=frame_skip, action_repeat=2)
    theirs.set_seed(0)
    steps = theirs.rollout(4)
    ours = make("dmc_walker_walk", action_repeat=2 * frame_skip)
    ours.reset(seed=0), ours.reset()  # TorchRL resets once to seed
    rewards = [ours.step(action)[1] for action in steps["action"].numpy()]
    np.testing.assert_allclose(steps["next", "reward"].ravel(), rewards, rtol=1e-5)


def test_torchrl_gets_pixels_and_a_tasks_own_frameskip():
    from torchrl.envs import GymEnv

    env = GymEnv("envwrap.gym:dmc_cartpole_swingup-v0", from_pixels=True, render_size=32)
    assert env.rollout(2)["pixels"].shape == (2, 32, 32, 3)
    envwrap.register("skips", lambda frameskip=1: Counter(start=frameskip))
    assert gymnasium.make("envwrap.gym:skips-v0", frameskip=4).reset()[0] == 4


def test_a_flag_that_is_not_given_leaves_a_factory_its_default(capsys):
    envwrap.register("nested", lambda task_kwargs=(("start", 4), ("end", 6)): Counter(**dict(task_kwargs)))
    assert main(["rollout", "nested"]) == 0
    assert "2 steps, return 11.000, terminated" in capsys.readouterr().out


@pytest.mark.parametrize("number", [0, 1])
def test_register_takes_0_and_1_as_bools(make, number):
    envwrap.register("numbered", Counter, normalize_actions=number)
    assert envwrap.recipe(make("numbered"))["normalize_actions"] is bool(number)


def test_no_wrapper_hides_an_envs_own_state_name():
    env = Drift()
    env.state_name = "Level 1"
    assert envwrap.wrap(env).get_wrapper_attr("state_name") == "Level 1"


def test_a_factory_that_passes_task_kwargs_on_to_dm_control_goes_on_getting_it(make):
    from dm_control import suite

    envwrap.register("stock", lambda **keywords: suite.load("cartpole", "balance", **keywords))
    env = make("stock", task_kwargs={"time_limit": 0.03, "random": 1})
    assert envwrap.recipe(env)["task_kwargs"] == {"time_limit": 0.03, "random": 1}  # as 0.1 stored it
    for each in (env, make(**envwrap.recipe(env))):
        each.reset()
        assert [each.step([0])[3] for _ in range(3)] == [False, False, True]


def test_another_factory_with_any_keywords_gets_the_entries(make):
    envwrap.register("open", lambda **keywords: Counter(start=keywords["dtype"] + keywords["more"]))
    env = make("open", task_kwargs={"dtype": 4}, more=1)
    assert env.reset()[0] == make(**envwrap.recipe(env)).reset()[0] == 5
    with pytest.raises(ValueError, match="task_kwargs must be a dict"):
        make("open", task_kwargs="banana")


@pytest.mark.parametrize("value", [-0.1, 1.5, math.nan, True, "0.5"])
def test_a_float_can_have_bounds(value):
    assert check_float("share", np.float32(0.5), 0, 1) == 0.5
    with pytest.raises(ValueError, match="share must be"):
        check_float("share", value, 0, 1)


def _reads_task_kwargs(**keywords):
    return Counter(**keywords.get("task_kwargs", {}))


class _ReadsTaskKwargs(Counter):
    def __init__(self, **keywords):
        super().__init__(**keywords.pop("task_kwargs", {}))


class _FactoryObject:
    def __call__(self, **keywords):
        return Counter(**keywords.get("task_kwargs", {}))


@pytest.mark.parametrize(
    "factory",
    [_reads_task_kwargs, _ReadsTaskKwargs, _FactoryObject(), functools.partial(_reads_task_kwargs, more=1)],
    ids=["function", "class", "object", "partial"],
)
def test_a_factory_that_looks_task_kwargs_up_goes_on_getting_it(make, factory):
    envwrap.register("looks_up", factory)
    env = make("looks_up", task_kwargs={"start": 4})
    assert env.reset()[0] == make(**envwrap.recipe(env)).reset()[0] == 4


def test_a_new_option_takes_no_keyword_that_a_factory_looks_up(make, new_option):
    envwrap.register("looks_up", lambda **keywords: Counter(start=keywords.get("reward_scale", 0)))
    env = make("looks_up", reward_scale=5)
    assert env.reset()[0] == 5 and env.step([0, 0])[1] == 6


def test_task_kwargs_named_like_keywords_of_make_vec_or_gymnasium_survive_a_recipe(make):
    def factory(num_envs=0, workers=0, autoreset_mode=0, render_mode=0):
        return Counter(start=num_envs + workers + autoreset_mode + render_mode)

    envwrap.register("named", factory)
    env = make(
        "named", task_kwargs={"num_envs": 1, "workers": 20, "autoreset_mode": 300, "render_mode": 4000}
    )
    assert gymnasium.make(env.spec).reset()[0] == 4321
    with envwrap.make_vec(**envwrap.recipe(env), num_envs=2, workers=0) as envs:
        assert envs.reset()[0].tolist() == [[4321], [4321]]
    assert envwrap.recipe(make("named", workers=20))["workers"] == 20  # as 0.1 stored it
