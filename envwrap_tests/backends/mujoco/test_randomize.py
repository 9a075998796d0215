"""The option `randomize`, against dm_control, Gymnasium and MuJoCo's own compiler."""

import copy
import pickle

import gymnasium
import mujoco
import numpy as np
import pytest
from dm_control import suite

import envwrap
from envwrap.backends.mujoco.scaling import FIELDS
from envwrap.cli.main import main
from envwrap_tests.support.helpers import assert_same, play, random_actions
from envwrap_tests.support.vector_checks import assert_like_singles

RANGES = {
    "body_mass": (0.5, 1.5),
    "opt.gravity": (0.9, 1.1),
    "geom_size": (0.9, 1.1),
    "dof_damping": (0.5, 2),
}
EXACT = {"dtype": "float64", "normalize_actions": False}
FAMILIES = [
    "dmc_cheetah_run",
    "dmc_manipulation_lift_brick_features",
    "kitchen_kettle",
    "tabletop_push_button",
    "gym:Ant-v5",
]
pytestmark = pytest.mark.filterwarnings("ignore:randomize.*has no effect")


def simulation(env):
    base = env.unwrapped
    return (
        (base.physics.model.ptr, base.physics.data.ptr)
        if hasattr(base, "physics")
        else (base.model, base.data)
    )


def arrays_of(model):
    values = {name: getattr(model, name) for name in dir(model) if not name.startswith("_")}
    return {name: value for name, value in values.items() if isinstance(value, np.ndarray) and value.size}


def copy_values(source, target):
    """Only the fields that `randomize` names. MuJoCo derives the others."""
    for field in FIELDS:
        owner, name = ("opt", field[4:]) if field.startswith("opt.") else ("", field)
        setattr(target.opt if owner else target, name, getattr(source.opt if owner else source, name))
    mujoco.mj_setConst(target, mujoco.MjData(target))


def flat(step):
    return np.concatenate(list(step.observation.values()), axis=None)


@pytest.mark.parametrize(
    ("domain", "task"),
    [
        ("walker", "run"),
        ("cartpole", "swingup"),
        ("hopper", "hop"),
        ("ball_in_cup", "catch"),
        ("fish", "upright"),
    ],
)
def test_it_equals_dm_control_with_the_same_values(make, domain, task):
    ours = make(f"dmc_{domain}_{task}", seed=0, randomize=dict.fromkeys(FIELDS, (0.9, 1.1)), **EXACT)
    theirs = suite.load(domain, task, {"random": 0})
    original = copy.copy(theirs.physics.model.ptr)
    for _ in range(2):
        first, _ = ours.reset()
        copy_values(original, theirs.physics.model.ptr)
        theirs.reset()
        copy_values(ours.physics.model.ptr, theirs.physics.model.ptr)
        theirs.physics.after_reset()
        assert_same(
            first, np.concatenate(list(theirs.task.get_observation(theirs.physics).values()), None), 1e-12
        )
        for action in random_actions(ours.action_space, 60):
            step = theirs.step(action)
            assert_same(ours.step(action)[:2], (flat(step), step.reward), 1e-9)
    assert ours.unwrapped.uses_kernels()


def test_the_dogs_reward_knows_its_new_weight(make):
    ours = make("dmc_dog_stand", seed=0, randomize={"body_mass": (1.2, 1.5)}, **EXACT)
    first, theirs = ours.reset()[0], suite.load("dog", "stand", {"random": 0})
    copy_values(ours.physics.model.ptr, theirs.physics.model.ptr)
    assert_same(first, flat(theirs.reset()), 1e-9)
    for action in random_actions(ours.action_space, 5):
        assert_same(ours.step(action)[1], theirs.step(action).reward, 1e-9)


def test_it_equals_gymnasium_with_the_same_values(make):
    ours, theirs = make("gym:Humanoid-v5", seed=0, randomize=RANGES, **EXACT), gymnasium.make("Humanoid-v5")
    first, _ = ours.reset()
    copy_values(ours.unwrapped.model, theirs.unwrapped.model)
    assert_same(first, theirs.reset(seed=0)[0])  # it holds the inertias
    for action in random_actions(ours.action_space, 10):
        assert_same(ours.step(action)[:2], theirs.step(action.astype(np.float32))[:2], 1e-5)


XML = """<mujoco><worldbody><geom name="floor" type="plane" size="5 5 1"/>
  <body name="arm" pos="0 0 1"><joint name="elbow" axis="0 1 0" armature=".1"/>
    <inertial pos=".1 0 0" mass="2" diaginertia=".1 .12 .13"/>
    <geom type="capsule" size=".05 .2" pos=".1 0 0"/><geom type="box" size=".1 .2 .3" pos=".3 0 0"/>
    <body pos=".5 0 0"><joint type="ball"/><inertial pos="0 0 0" mass="1" diaginertia=".1 .1 .1"/>
      <geom size=".1"/></body></body></worldbody>
  <actuator><position joint="elbow" kp="7"/><velocity joint="elbow" kv="3"/></actuator></mujoco>"""


class Own(gymnasium.Env):
    action_space = observation_space = gymnasium.spaces.Box(-1, 1, (1,))

    def __init__(self, xml=XML):
        self.model = mujoco.MjModel.from_xml_string(xml)
        self.data = mujoco.MjData(self.model)

    def reset(self, *, seed=None, options=None):
        mujoco.mj_resetData(self.model, self.data)
        return np.zeros(1, np.float32), {}


def test_the_model_is_the_one_that_mujoco_would_compile():
    fields = "body_mass", "body_ipos", "body_pos", "geom_size", "geom_pos", "actuator_gainprm"
    env = envwrap.wrap(Own(), randomize=dict.fromkeys(fields, (0.5, 1.5)), seed=0)
    for _ in range(3):
        factors = env.reset()[1]["randomize"]
    spec = mujoco.MjSpec.from_string(XML)
    for index, body in enumerate(spec.bodies[1:], 1):
        body.mass *= factors["body_mass"][index]
        body.inertia *= factors["body_mass"][index]
        body.ipos *= factors["body_ipos"][index]
        body.pos *= factors["body_pos"][index]
    for index, geom in enumerate(spec.geoms):
        geom.size *= factors["geom_size"][index]
        geom.pos *= factors["geom_pos"][index]
    for index, actuator in enumerate(spec.actuators):
        actuator.gainprm[0] *= factors["actuator_gainprm"][index, 0]
        actuator.biasprm[1 + index] = -actuator.gainprm[0]
    ours = arrays_of(env.unwrapped.model)
    for name, expected in arrays_of(spec.compile()).items():
        np.testing.assert_allclose(ours[name], expected, 1e-9, 1e-12, err_msg=name)


def test_a_grown_geom_collides_in_a_model_with_meshes():
    xml = """<mujoco><asset><mesh name="m" vertex="0 0 0 .1 0 0 0 .1 0 0 0 .1"/></asset><worldbody>
      <body><freejoint/><geom name="ball" size=".1"/><geom type="mesh" mesh="m"/></body>
      <body pos=".35 0 0"><freejoint/><geom size=".1"/><geom size=".05"/></body></worldbody></mujoco>"""
    env = envwrap.wrap(Own(xml), randomize={"geom_size/ball": (3, 3)})
    start = envwrap.snapshot((env.reset(), env)[1])
    other = envwrap.wrap(Own(xml), randomize={"geom_size/ball": (3, 3)})
    envwrap.restore(other, start)
    for each in (env, other):
        mujoco.mj_forward(*simulation(each))
        assert each.unwrapped.data.ncon >= 1


@pytest.mark.parametrize("name", FAMILIES)
def test_starts_are_the_same_and_draws_never_compound(make, name):
    plain, varied, seen = make(name, seed=1), make(name, seed=1, randomize=RANGES), []
    for _ in range(3):
        plain.reset()
        factors = varied.reset()[1]["randomize"]
        (original, start), (model, data) = simulation(plain), simulation(varied)
        assert_same((data.qpos, data.qvel), (start.qpos, start.qvel))
        for field in ("body_mass", "geom_size", "dof_damping"):
            assert_same(getattr(model, field), getattr(original, field) * factors[field])
        assert_same(model.body_inertia, original.body_inertia * factors["body_mass"][:, None])
        assert_same(model.opt.gravity, original.opt.gravity * factors["opt.gravity"])
        assert 0.5 <= factors["body_mass"].min() < factors["body_mass"].max() <= 1.5
        seen.append(factors["opt.gravity"][2])
    assert len(set(seen)) == 3
    assert varied.reset(seed=1)[1]["randomize"]["opt.gravity"][2] == seen[0]


def test_factors_of_one_change_nothing(make):
    plain = make("dmc_cheetah_run", seed=0)
    varied = make("dmc_cheetah_run", seed=0, randomize=dict.fromkeys(FIELDS, (1, 1)))
    assert_same(varied.reset()[0], plain.reset()[0])
    actions = random_actions(plain.action_space, 20)
    assert_same(play(varied, actions), play(plain, actions))


def test_a_named_element_has_its_own_range(make):
    ranges = {"geom_friction/floor": (3, 4), "geom_friction": (0.5, 1), "dof_damping/left_knee": (2, 2)}
    env = make("dmc_walker_walk", seed=0, randomize=ranges)
    original, factors = copy.copy(env.physics.model.ptr), env.reset()[1]["randomize"]
    ratios = env.physics.model.geom_friction / original.geom_friction
    assert_same(ratios[0], factors["geom_friction/floor"], 1e-12)
    assert ratios[0].min() >= 3 and ratios[1:].max() <= 1
    changed = np.flatnonzero(env.physics.model.dof_damping != original.dof_damping)
    assert changed.tolist() == original.joint("left_knee").dofadr.tolist()


def test_an_edit_becomes_the_original(make):
    env = make("dmc_walker_walk", seed=0, randomize={"body_mass": (0.5, 1.5)})
    original = env.physics.model.body_mass.copy()
    env.reset()
    env.physics.model.body_mass[2] = original[2] = 9
    factors = env.reset()[1]["randomize"]["body_mass"]
    assert_same(np.array(env.physics.model.body_mass), np.array(original) * factors)


@pytest.mark.parametrize("source", ["plain", "composer"])
def test_a_users_own_dm_control_env(source):
    from dm_control import manipulation

    def load():
        if source == "plain":
            return suite.load("hopper", "hop", environment_kwargs={"flat_observation": True})
        return manipulation.load("reach_site_features")

    plain, varied = (
        envwrap.wrap(load(), seed=0),
        envwrap.wrap(load(), seed=0, randomize={"body_pos": (1.1, 1.2)}),
    )
    assert list(varied.reset()[0]) == list(first := plain.reset()[0])
    assert_same(varied.physics.data.qpos, plain.physics.data.qpos)
    assert not np.array_equal(varied.physics.data.xpos, plain.physics.data.xpos)
    if source == "composer":
        key = "jaco_arm/jaco_hand/pinch_site_pos"
        assert not np.allclose(varied.reset(seed=0)[0][key], first[key])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "steps"),
    [("dmc_cheetah_run", 14), ("dmc_acrobot_swingup", 14), ("dmc_lqr_lqr_2_1", 9), ("kitchen_kettle", 5)],
)
def test_threads_equal_single_envs(make, name, steps):
    options = {"randomize": RANGES, "time_limit": 8, "action_repeat": 2}
    envs = make(name, 3, seed=3, workers=2, **options)
    assert "on threads" in repr(envs)
    assert_like_singles(envs, name, steps, **options)


def test_an_env_that_leaves_the_threads_keeps_its_draws(make):
    envs, single = (
        make("dmc_walker_walk", 2, seed=0, randomize=RANGES),
        make("dmc_walker_walk", seed=1, randomize=RANGES),
    )
    envs.reset(), single.reset()
    for speed in (3, 1):  # off the threads, and back
        envs.set_attr("task._move_speed", [1, speed])
        single.unwrapped.task._move_speed = speed
        assert_same(envs.reset()[0][1], single.reset()[0])
        for actions in random_actions(envs.action_space, 5):
            assert_same(envs.step(actions)[0][1], single.step(actions[1])[0])


def test_several_tasks_each_report_their_own_factors(make):
    names = ["dmc_walker_walk", "dmc_cartpole_swingup"]
    info = make(names, 2, seed=0, randomize=RANGES).reset()[1]["randomize"]
    for row, name in enumerate(names):
        own = make(name, seed=row, randomize=RANGES).reset()[1]["randomize"]
        assert_same(info["body_mass"][row], own["body_mass"])


@pytest.mark.slow
@pytest.mark.parametrize("name", FAMILIES)
def test_snapshots_copies_and_recordings(make, tmp_path, in_process, name):
    options = {"randomize": RANGES, "time_limit": 4}
    env = make(name, seed=0, record=tmp_path, **options)
    actions = random_actions(env.action_space, 3)

    def go_on(env):
        return play(env, actions), env.reset(), play(env, actions)

    env.reset(), env.reset(), env.step(actions[0])
    saved, expected = pickle.loads(pickle.dumps(envwrap.snapshot(env))), go_on(env)
    other = make(**envwrap.recipe(env))
    envwrap.restore(other, saved)
    copied = copy.deepcopy(other)
    assert_same(go_on(other), expected)
    assert_same(go_on(copied), expected)
    env.close()
    assert main(["replay", str(tmp_path), "--check"]) == 0
    recorded = envwrap.load(tmp_path)[-1].meta["reset_info"]["randomize"]
    assert_same(np.array(recorded["body_mass"]), expected[1][1]["randomize"]["body_mass"])


def test_a_snapshot_moves_between_a_single_env_and_threads(make):
    single, envs = (
        make("dmc_hopper_hop", seed=5, randomize=RANGES),
        make("dmc_hopper_hop", 2, randomize=RANGES),
    )
    single.reset()
    envwrap.restore(envs, [envwrap.snapshot(single)] * 2)
    for _ in range(2):
        for action in random_actions(single.action_space, 30):
            assert_same(envs.step([action] * 2)[0][1], single.step(action)[0])
        assert_same(envs.reset()[0][1], single.reset()[0])


@pytest.mark.parametrize(
    ("ranges", "message"),
    [
        ({"body_mas": (1, 2)}, "Nearest: body_mass"),
        ({"body_quat": (1, 2)}, "cannot safely multiply body_quat"),
        ({"opt.timestep": (1, 2)}, "cannot safely multiply opt.timestep"),
        ({"geom_friction/flor": (1, 2)}, "Nearest: floor"),
        ({"geom_size/floor": (1, 2)}, "no such size"),
        ({"opt.gravity/z": (1, 2)}, "cannot name an element"),
        ({"body_mass": (0, 2)}, "above 0"),
        ({"body_mass": (2, 1)}, "least factor first"),
        ({"body_mass": (-1, 1)}, "from 0"),
        ({"body_mass": (1, np.nan)}, "finite"),
        ({"body_mass": 2}, "the least and the greatest"),
        (["body_mass"], "must be a dict"),
    ],
)
def test_refusals(make, ranges, message):
    with pytest.raises(ValueError, match=message):
        make("dmc_walker_walk", randomize=ranges)


def test_other_envs_are_refused_and_zeros_get_a_warning(make):
    with pytest.raises(ValueError, match="randomize needs a task on MuJoCo"):
        make("gym:CartPole-v1", randomize=RANGES)
    with pytest.raises(ValueError, match="to the call that made it"):
        envwrap.wrap(make("dmc_walker_walk"), randomize=RANGES)
    with pytest.raises(ValueError, match="cannot change cam_fovy"):
        make("tabletop_push_button", randomize={"cam_fovy": (1, 2)})
    with pytest.warns(UserWarning, match="only zeros"):
        make("dmc_walker_walk", randomize={"dof_frictionloss": (1, 2)})


def test_the_tabletops_mesh_points_follow_the_sizes(make):
    ranges = {"geom_size": (0.5, 1.5)}
    env = make(
        "tabletop_reach_target", obs_type="dict", img_size=8, mesh_points=True, randomize=ranges, seed=0
    )
    body = env.unwrapped.handles["target"]
    for _ in range(2):
        env.reset()
        points = env.unwrapped.sensor_source.mesh_points()["target"]
        radius = env.physics.model.geom_size[env.physics.model.body_geomadr[body], 0]
        assert np.ptp(points[:, 2]) == pytest.approx(2 * radius, rel=1e-4)


def test_a_task_with_such_a_keyword_keeps_it(make):
    given = []
    envwrap.register(
        "own", lambda randomize=None, distractions=None: (given.append((randomize, distractions)), Own())[1]
    )
    env = make("own", randomize=True, distractions=3)
    make(**envwrap.recipe(env))
    assert given == [(True, 3)] * 2 and env.reset()[1] == {}


@pytest.mark.parametrize("name", ["dmc_walker_walk", "gym:Ant-v5", "dmc_finger_turn_easy"])
@pytest.mark.parametrize(
    "fields", [["geom_rgba"], ["mat_rgba"], ["site_rgba"], ["geom_rgba", "mat_rgba", "site_rgba"]]
)
def test_colours_change_by_their_factors_and_leave_depth_alone(make, name, fields):
    options = {"image_types": ["rgb", "depth"], "seed": 0}
    plain = make(name, **options).reset()[0]
    varied = make(name, randomize=dict.fromkeys(fields, (0.96, 0.98)), **options).reset()[0]
    np.testing.assert_array_equal(varied["depth"], plain["depth"])
    darkening = plain["pixels"].astype(int) - varied["pixels"]
    assert (darkening >= 0).all()
    assert (darkening <= 0.15 * plain["pixels"] + 2).all()


def test_a_geom_is_darkened_from_its_materials_colour_and_the_others_keep_theirs(make):
    env = make("dmc_walker_walk", randomize={"geom_rgba/torso": (0.5, 0.5)})
    model = env.physics.model
    for _ in range(2):
        env.reset()
        np.testing.assert_array_equal(model.geom("torso").rgba, model.mat("self").rgba * [0.5, 0.5, 0.5, 1])
        assert model.geom("left_leg").rgba.tolist() == [0.5, 0.5, 0.5, 1]


def test_the_first_info_has_the_cameras_of_the_randomized_model(make):
    options = {"cameras": "front", "img_size": 16, "seed": 0}
    env = make("tabletop_push_button", randomize={"cam_pos": (0.9, 1.1)}, **options)
    first, second = env.reset()[1], env.step(np.r_[np.zeros(7), 1])[4]
    plain = make("tabletop_push_button", **options).reset()[1]
    key = "front_camera_extrinsics"
    np.testing.assert_allclose(first[key], second[key])
    assert np.abs(first[key] - plain[key]).max() > 0.01
