"""Each env of a vector env can have its own keywords, reset options and attributes."""

import copy
import pickle

import numpy as np
import pytest

import envwrap
from envwrap.wrappers import Wrapper
from envwrap_tests.support.helpers import assert_same, random_actions
from envwrap_tests.support.toys import Counter, unchanged
from envwrap_tests.support.vector_checks import assert_like_own_singles

SWINGUP = "dmc_cartpole_swingup"
BOTH_PATHS = pytest.mark.parametrize("extra", [[], [unchanged]], ids=["threads", "stacks"])


class Scaled(Wrapper):
    """Multiplies rewards by a scale, which a reset's options may set for the episode."""

    supports_batch = True

    def __init__(self, env):
        super().__init__(env)
        self.scale, self.factors = 1.0, np.ones(self.env_batch.shape)

    def reset(self, *, seed=None, options=None):
        self.factors[self.env_batch.env_ids] = (options or {}).get("factor", 1.0)
        return self.env.reset(seed=seed)

    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return observation, reward * self.scale * self.factors[self.env_batch.env_ids], *rest

    def double(self):
        self.scale *= 2


def test_task_kwargs_for_each_env_on_threads(make):
    name, each = "dmc_cartpole_three_poles", [{"num_poles": 2}, {}, {"num_poles": 2}, {"num_poles": 4}]
    envs = make(name, 4, seed=3, time_limit=3, task_kwargs=each)
    assert "on threads" in str(envs) and envs.observation_masks.sum(1).tolist() == [8, 11, 8, 14]
    singles = [make(name, seed=3 + i, time_limit=3, task_kwargs=own) for i, own in enumerate(each)]
    assert_like_own_singles(envs, singles, 8)


def test_task_kwargs_and_options_for_each_env_in_workers(make):
    envs = make("counter", 3, workers=2, task_kwargs=[{"start": 5}, None, {"start": 7, "end": 8}])
    assert envs.reset()[0].ravel().tolist() == [5, 0, 7]
    assert envs.step(np.ones((3, 2)))[2].tolist() == [False, False, True]
    assert envs.reset(options=[{"start": 1}, {"start": 2}, None])[0].ravel().tolist() == [1, 2, 7]
    assert envs.reset(options=[{"reset_mask": False}, {"start": 9}, {}])[0].ravel().tolist() == [1, 9, 7]


def test_task_kwargs_for_each_name(make):
    envs = make(["counter", "drift"], 4, workers=0, task_kwargs=[{"start": 5}, {}])
    assert envs.reset()[0][::2].tolist() == [[5, 0]] * 2


def test_a_factory_that_names_task_kwargs_gets_a_list_whole(make):
    envwrap.register("listed", lambda task_kwargs: Counter(start=len(task_kwargs)))
    assert make("listed", 2, workers=0, task_kwargs=[1, 2, 3]).reset()[0].ravel().tolist() == [3, 3]


def test_lists_that_do_not_fit_are_refused(make):
    with pytest.raises(ValueError, match="each of the 3 envs; got 2"):
        make("counter", 3, task_kwargs=[{}, {}])
    with pytest.raises(ValueError, match=r"(?s)strat.*In env 1 "):
        make("counter", 2, task_kwargs=[{}, {"strat": 1}])
    envs = make("counter", 2, workers=0)
    envs.reset()
    for options in ([{}], [{}, 3], "start", [{}, {"reset_mask": [True, False]}]):
        with pytest.raises(ValueError, match="options"):
            envs.reset(options=options)
    assert envs.step(np.ones((2, 2)))[1].tolist() == [1, 1]


@BOTH_PATHS
def test_a_wrappers_options_and_attributes_differ_between_envs(make, extra):
    envs, plain = (make(SWINGUP, 4, seed=0, workers=0, wrappers=each) for each in ([Scaled, *extra], []))
    envs.reset(options=[{"factor": 2}, {}, {"factor": 4}, {"factor": 2}]), plain.reset()

    def assert_scaled(factors):
        assert_same(envs.step(np.ones((4, 1)))[1], plain.step(np.ones((4, 1)))[1] * factors)

    assert_scaled([2, 1, 4, 2])
    envs.set_attr("scale", [1, 8, 1, 0.5])
    assert_scaled([2, 8, 4, 1])
    envs.call("double")
    assert envs.get_attr("scale") == (2, 16, 2, 1)
    assert_scaled([4, 16, 8, 2])
    envs.set_attr("scale", 1)
    assert_scaled([2, 1, 4, 2])


def test_envs_with_their_own_time_limits_equal_single_envs(make):
    limits, options = [3, 5, 3, 2], {"action_repeat": 2, "frame_stack": 2}
    envs = make(SWINGUP, 4, seed=3, **options)
    envs.set_attr("limit", limits)
    singles = [make(SWINGUP, seed=3 + i, time_limit=limit, **options) for i, limit in enumerate(limits)]
    assert_like_own_singles(envs, singles, 9)


@pytest.mark.parametrize(
    "task_kwargs", [None, [{}, {"visualize_reward": False}] * 2], ids=["one stack", "two stacks"]
)
def test_envs_that_differ_share_statistics_alike_on_both_paths(make, task_kwargs):
    def run(extra):
        options = {"normalize_obs": True, "normalize_reward": True, "task_kwargs": task_kwargs}
        envs = make(SWINGUP, 4, seed=0, workers=0, wrappers=extra, **options)
        envs.set_attr("limit", [2, 3, 4, 2])
        results = [envs.reset(), *map(envs.step, random_actions(envs.action_space, 8))]
        return results, envs.obs_stats.state_dict(), envs.reward_stats.state_dict()

    assert_same(run([]), run([unchanged]))


@BOTH_PATHS
def test_a_dotted_name_reaches_each_envs_model(make, extra):
    envs, gravities = make(SWINGUP, 2, seed=3, time_limit=3, workers=0, wrappers=extra), [-1.0, -20.0]
    singles = [make(SWINGUP, seed=3 + env_id, time_limit=3) for env_id in range(2)]
    envs.set_attr("physics.model.opt.gravity", [np.array([0, 0, each]) for each in gravities])
    for single, gravity in zip(singles, gravities, strict=True):
        single.physics.model.opt.gravity[2] = gravity
    assert [each[2] for each in envs.get_attr("physics.model.opt.gravity")] == gravities
    assert_like_own_singles(envs, singles, 6)


@BOTH_PATHS
def test_a_name_that_nothing_has_is_not_set_in_silence(make, extra):
    envs = make(SWINGUP, 2, workers=0, wrappers=extra)
    with pytest.warns(UserWarning, match=r"\[0, 1\] have no attribute 'gravity'"):
        envs.set_attr("gravity", [1, 2])
    assert envs.get_attr("gravity") == (1, 2)
    for name in ("physics.model.opt.gravty", "phsics.model"):
        with pytest.raises(AttributeError, match=r"gravty|phsics"):
            envs.set_attr(name, 1)


@BOTH_PATHS
def test_the_statistics_of_other_envs_can_be_put_in(make, extra):
    trained, envs, twins = (
        make(SWINGUP, 2, seed=seed, normalize_obs=True, workers=0, wrappers=extra) for seed in (0, 5, 5)
    )
    trained.reset(), trained.step(np.ones((2, 1)))
    twins.obs_stats.load_state_dict(trained.obs_stats.state_dict())
    envs.set_attr("obs_stats", trained.obs_stats)
    assert envs.obs_stats is trained.obs_stats
    assert_same(envs.reset(), twins.reset())
    envs.set_attr("obs_stats.frozen", True)
    assert trained.obs_stats.frozen and trained.obs_stats.count == twins.obs_stats.count


def test_envs_on_threads_cannot_differ_in_their_statistics(make):
    with pytest.raises(ValueError, match="same for all"):
        make(SWINGUP, 2, normalize_obs=True).set_attr("obs_stats.frozen", [True, False])


def test_only_the_chosen_envs_render(make):
    envs = make("counter", 3, workers=0)
    envs.reset(options=[{"start": start} for start in (1, 2, 3)])
    assert [image[0, 0, 0] for image in envs.render([2, 0])] == [60, 20]
    assert len(envs.render(-1)) == 1 and envs.render([]) == ()
    assert envs.get_attr("frames") == (1, 0, 2)
    for bad in (3, [0.5], [True, False, True]):
        with pytest.raises(ValueError, match="index"):
            envs.render(bad)


@pytest.mark.parametrize("api", ["gymnasium", "dm_env"])
@pytest.mark.parametrize("duplicate", [pickle.dumps, copy.deepcopy])
def test_pickling_points_to_snapshots(make, api, duplicate):
    with pytest.raises(TypeError, match=r"envwrap\.snapshot"):
        duplicate(make("counter", 1, workers=0, api=api))


def assert_steps_alike(envs, singles):
    for actions in random_actions(envs.action_space, 3):
        expected = [single.step(action)[:2] for single, action in zip(singles, actions, strict=True)]
        assert_same(list(zip(*envs.step(actions)[:2], strict=True)), expected)


def started(make, name, **options):
    envs, singles = make(name, 2, seed=3, **options), [make(name, seed=3 + env_id) for env_id in range(2)]
    envs.reset(), [single.reset() for single in singles]
    assert_steps_alike(envs, singles)
    return envs, singles


@pytest.mark.parametrize("name", [SWINGUP, "dmc_hopper_hop"])  # RK4 and Euler
def test_dotted_names_read_call_and_set_the_live_envs_on_threads(make, name):
    envs, singles = started(make, name)
    assert_same(
        envs.get_attr("physics.data.actuator_force"), [e.physics.data.actuator_force for e in singles]
    )
    state = singles[0].physics.get_state() * 0.9
    envs.call("physics.set_state", state), [single.physics.set_state(state) for single in singles]
    assert_steps_alike(envs, singles)
    masses = [single.physics.model.body_mass * scale for single, scale in zip(singles, (2, 3), strict=True)]
    envs.set_attr("physics.model.body_mass", masses)
    for single, mass in zip(singles, masses, strict=True):
        single.physics.model.body_mass[:] = mass
    assert_steps_alike(envs, singles)
    envs.call("task.random.seed", 5), [single.unwrapped.task.random.seed(5) for single in singles]
    assert_same(list(envs.reset()[0]), [single.reset()[0] for single in singles])
    assert envs.get_attr("_detached")[0] == {}


def test_edits_that_threads_cannot_serve_stay_in_their_own_env(make):
    envs, singles = started(make, "dmc_walker_run")
    envs.set_attr("task._move_speed", [0.1, 8])
    singles[0].unwrapped.task._move_speed = 0.1
    assert_steps_alike(envs, singles)
    textures = [single.physics.model.tex_data for single in singles]
    envs.set_attr("physics.model.tex_data", [textures[0] // 2, textures[1]])
    envs.reset()
    assert_same(envs.get_attr("physics.model.tex_data"), [textures[0] // 2, textures[1]])


def test_the_model_of_an_edited_snapshot_reaches_no_other_env(make):
    envs, singles = started(make, "dmc_walker_run")
    singles[1].unwrapped.task._move_speed = 0.1
    singles[1].physics.model.body_mass[:] *= 2
    envwrap.restore(envs, [envwrap.snapshot(single) for single in singles])
    assert_steps_alike(envs, singles)


def test_unwrapped_gives_each_envs_own_backend(make):
    envs, singles = started(make, "dmc_fish_swim")
    states = [backend.physics.get_state() for backend in envs.get_attr("unwrapped")]
    assert_same(states, [single.physics.get_state() for single in singles])


def test_a_task_that_measures_at_its_reset_can_be_edited_before_that(make):
    envs = make("dmc_dog_stand", 1)
    envs.set_attr("physics.model.opt.gravity", np.zeros(3))
    envs.reset()
    assert envs.get_attr("task._body_weight") == (0,)


@pytest.mark.parametrize("name", ["dmc_fish_swim", "kitchen_kettle"])
def test_without_workers_these_tasks_give_their_live_physics_as_in_0_1(make, name):
    envs, singles = started(make, name, workers=0)
    for physics in (*envs.get_attr("physics"), *(single.physics for single in singles)):
        physics.model.dof_damping[:] *= 2
    assert_steps_alike(envs, singles)
