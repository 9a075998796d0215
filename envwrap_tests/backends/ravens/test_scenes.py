"""What the Ravens tasks put on the table, and how they score it."""

import io
import itertools
import math
import pickle

import numpy as np
import pytest
import shapely
from shapely import affinity

from envwrap.backends.ravens.episode import sample_layout
from envwrap.backends.ravens.goals import GoalProgress
from envwrap.backends.ravens.objects import flat_shapes
from envwrap.backends.ravens.objects.colors import COLORS
from envwrap.backends.ravens.objects.household import HouseholdObjects
from envwrap.backends.ravens.options import parse_options
from envwrap.backends.ravens.task_table import TASK_DEFS
from envwrap.core.poses import Pose, axis_rotation, pose_at, pose_from_vector
from envwrap_tests.support.helpers import shared_file

NAMED = {color: name for name, color in COLORS.items()}


def lay_out(name, seed=0, mode="train"):
    return sample_layout(TASK_DEFS[name], parse_options(TASK_DEFS[name], {"mode": mode}), seed)


def share(layout, moved, goal=0):
    """Of one goal's weight, with some objects put elsewhere."""
    poses = [moved.get(index, body.pose) for index, body in enumerate(layout.bodies)]
    return layout.goals[goal].score(poses) / layout.goals[goal].weight


def off(pose, distance=0.0, degrees=0.0, z=0.0):
    shift = (0.6 * distance, -0.8 * distance, z)
    return Pose(pose.position + shift, pose.rotation @ axis_rotation(math.radians(degrees)))


@pytest.mark.parametrize(
    ("name", "distance", "degrees", "period"),
    [
        ("block-insertion", 0.01, 15, 360),
        ("block-insertion-nofixture", 0.01, 15, 360),
        ("block-insertion-sixdof", 0.02, 15, 360),
        ("stack-block-pyramid", 0.01, 15, 90),
        ("stack-block-pyramid-seq-full", 0.01, 15, 90),
        ("towers-of-hanoi", 0.01, None, None),
        ("place-red-in-green", 0.05, None, None),
        ("put-block-in-bowl-full", 0.05, None, None),
        ("manipulating-rope", 0.02, None, None),
        ("align-rope", 0.02, None, None),
    ],
)
def test_each_side_of_the_pose_tolerances(name, distance, degrees, period):
    layout = lay_out(name)
    goal = layout.goals[0]

    def counts(**change):
        far = dict.fromkeys(goal.objects, pose_at(9, 9))
        return share(layout, far | {goal.objects[0]: off(goal.targets[0], **change)}) * len(goal.objects)

    assert (
        counts(distance=0.99 * distance, z=0.5) == pytest.approx(1) and counts(distance=1.01 * distance) == 0
    )
    for turned in range(-180, 361, 90):
        for sign in (-1, 1):
            near, beyond = (counts(degrees=turned + sign * ((degrees or 15) + more)) for more in (-0.1, 0.1))
            assert near == pytest.approx(float(not period or turned % period == 0))
            assert beyond == pytest.approx(float(not period))


def outline(shape):
    return shapely.union_all([shapely.Polygon(polygon).buffer(1e-6) for polygon in shape.polygons])


@pytest.mark.parametrize(
    ("index", "folds"), list(enumerate([1, 1, 3, 4, 4, 1, 2, 5, 2, 4, 5, 0, 1, 1, 1, 1, 0, 6, 1, 1]))
)
def test_a_kit_shape_scores_at_just_the_turns_that_leave_it_the_same(index, folds):
    polygon = outline(flat_shapes.shapes()[index])
    assert polygon.geom_type == "Polygon" and 5 < np.ptp(polygon.exterior.coords, axis=0).max() < 7.6
    layouts = (lay_out("assembling-kits-seq-full", seed) for seed in itertools.count())
    layout = next(
        each for each in layouts if each.bodies[each.goals[0].objects[0]].model is flat_shapes.piece(index)
    )
    (piece,), (target,) = layout.goals[0].objects, layout.goals[0].targets
    for degrees in (60, 72, 90, 120, 180, 360):
        same = (polygon ^ affinity.rotate(polygon, degrees, (0, 0))).area < 0.02 * polygon.area
        assert same == (degrees * folds % 360 == 0)
    for more, expected in ((14.9, 1), (-14.9, 1), (15.1, int(not folds)), (-15.1, int(not folds))):
        assert share(layout, {piece: off(target, degrees=360 / (folds or 7) + more)}) == pytest.approx(
            expected
        )


def test_a_kits_holes_take_only_their_own_shape_and_the_easy_kit_allows_30_degrees():
    layout = lay_out("assembling-kits")
    goal = layout.goals[0]
    for (rank, piece), (hole, target) in itertools.product(enumerate(goal.objects), enumerate(goal.targets)):
        alike = layout.bodies[piece].model is layout.bodies[goal.objects[hole]].model
        assert share(layout, {piece: target}) == pytest.approx(0.2 * alike), (rank, hole)
    easy = next(
        each
        for seed in range(9)
        if (each := lay_out("assembling-kits-easy", seed, "test")).goals[0].symmetries[0]
    )
    piece, target = easy.goals[0].objects[0], easy.goals[0].targets[0]
    assert [share(easy, {piece: off(target, degrees=degrees)}) for degrees in (119.9, 120.1)] == [0.2, 0]


def test_any_of_a_boxs_corners_may_meet_the_marker():
    layout = lay_out("align-box-corner")
    (marker, carton), (length, width, _) = layout.bodies, layout.bodies[1].model.size
    corner = marker.pose.compose(pose_at(length / 2, width / 2))
    for quarters in range(4):
        across, along = (width, length) if quarters % 2 else (length, width)
        pose = corner.compose(
            pose_at(-across / 2, -along / 2, carton.pose.position[2], quarters * math.pi / 2)
        )
        scores = [
            share(layout, {1: off(pose, *change)}) for change in ((0.0099, 14.9), (0.0101, 0), (0, 15.1))
        ]
        assert scores == [1, 0, 0]


def test_the_rope_may_lie_either_way_round_between_the_named_corners():
    signs = {"front": 1, "back": -1, "right": 1, "left": -1}
    sides = set()
    for seed in range(12):
        layout = lay_out("align-rope", seed)
        names = tuple(layout.goals[0].words.values())
        ends = [
            layout.pose_of(0).apply([*(0.1414 * signs[word] for word in name.split()[::-1]), 0])
            for name in names
        ]
        line = [pose_at(*point) for point in np.linspace(*ends, 20)]
        assert [share(layout, dict(zip(layout.chain, way, strict=True))) for way in (line, line[::-1])] == [
            1,
            1,
        ]
        sides.add(names)
    assert len(sides) == 4


@pytest.mark.parametrize(
    ("name", "size", "cap"),
    [
        ("sweeping-piles", (0.12, 0.12), 0.3),
        ("separating-piles-full", (0.15, 0.15), 0.3),
        ("palletizing-boxes", (0.3, 0.25), 0.3),
        ("packing-boxes", None, 0.08),
        ("packing-boxes-pairs-full", None, 0.0525),
        ("packing-shapes", None, 0.3),
        ("packing-seen-google-objects-seq", None, 0.3),
    ],
)
def test_each_side_of_a_zones_edges_and_cap(name, size, cap):
    layout = lay_out(name)
    goal = layout.goals[0]
    size = size or layout.bodies[0].model.size[:2] - 0.002  # the container's
    points, total = goal.points[0], sum(map(len, goal.points))
    for axis, edge in ((0, size[0] / 2), (0, -size[0] / 2), (1, size[1] / 2), (1, -size[1] / 2), (2, cap)):
        outermost = points[:, axis].max() if edge > 0 else points[:, axis].min()
        for more, lost in ((-1e-4, 0), (1e-4, np.count_nonzero(points[:, axis] == outermost))):
            center = -(points.min(axis=0) + points.max(axis=0)) / 2
            center[axis] = edge + more * np.sign(edge) - outermost
            moved = dict.fromkeys(goal.objects, pose_at(9, 9)) | {
                goal.objects[0]: goal.zone.pose.compose(pose_at(*center))
            }
            assert share(layout, moved) == pytest.approx((len(points) - lost) / total)


def test_a_box_counts_by_a_grid_of_points_2_cm_apart():
    points = lay_out("palletizing-boxes").goals[0].points[0]
    assert [len(np.unique(values)) for values in points.T] == [3, 5, 3]
    np.testing.assert_allclose(points.min(axis=0), np.array([0.17 / 3, 0.09, 0.17 / 3]) / -2)


def test_rewards_follow_the_score_both_ways_and_goals_come_in_order():
    layout = lay_out("stack-block-pyramid")
    progress, poses = GoalProgress(layout.goals), [body.pose for body in layout.bodies]
    targets = [target for goal in layout.goals for target in goal.targets]

    def reward(block, pose):
        poses[1 + block] = pose
        return round(6 * progress.update(poses), 9)

    assert reward(5, targets[5]) == 0  # the top row is not yet asked for
    assert [reward(0, targets[2]), reward(0, pose_at(9, 9))] == [1, -1]
    assert [reward(k, targets[k]) for k in range(5)] == [1] * 5 and not progress.success
    assert reward(0, pose_at(9, 9)) == 1 and progress.success  # a goal that was met stays met


def test_one_crumb_outside_is_no_success():
    layout = lay_out("sweeping-piles")
    progress, poses = GoalProgress(layout.goals), [layout.pose_of(0)] * 50 + [pose_at(9, 9)]
    assert progress.update(poses) == pytest.approx(0.98) and not progress.success
    assert progress.update([layout.pose_of(0)] * 51) == pytest.approx(0.02) and progress.success


def test_hanois_moves_are_legal_and_end_at_the_dark_tile():
    layout = lay_out("towers-of-hanoi-seq-full")
    rods = {"light end": [3, 2, 1], "middle": [], "dark end": []}
    for goal in layout.goals:
        (ring,), rod = goal.objects, rods[goal.words["rod"]]
        source = next(stack for stack in rods.values() if stack[-1:] == [ring])
        assert all(layout.bodies[under].model.size[0] > layout.bodies[ring].model.size[0] for under in rod)
        assert NAMED[layout.bodies[ring].color] == goal.words["ring"]
        rod.append(source.pop())
    darkest = min(layout.bodies[0].model.visuals[:3], key=lambda tile: sum(tile.color))
    assert rods["dark end"] == [3, 2, 1]
    assert math.dist(layout.pose_of(0).apply(darkest.pose.position)[:2], goal.targets[0].position[:2]) < 1e-9


def test_instructions_name_what_the_goal_holds():
    for seed in range(10):
        kit, bowls, piles, pyramid = (
            lay_out(f"{name}-full", seed)
            for name in (
                "assembling-kits-seq",
                "put-block-in-bowl",
                "separating-piles",
                "stack-block-pyramid-seq",
            )
        )
        for layout, word in ((kit, "color"), (bowls, "block"), (piles, "pile"), (pyramid, "block")):
            for goal in layout.goals:
                named = [
                    k for k, body in enumerate(layout.bodies) if NAMED.get(body.color) == goal.words[word]
                ]
                assert [k for k in named if not layout.bodies[k].fixed] == list(goal.objects)
        for layout, word in ((bowls, "bowl"), (piles, "square")):
            named = [
                body.pose.position[:2]
                for body in layout.bodies
                if NAMED[body.color] == layout.goals[0].words[word]
            ]
            np.testing.assert_allclose(named, [target.position[:2] for target in layout.goals[0].targets])
        for goal in kit.goals:
            side, here = goal.words["hole"].split()[0], goal.targets[0].position
            alike = [
                other.targets[0].position
                for other in kit.goals
                if other.words["shape"] == goal.words["shape"]
            ]
            assert (goal.words["hole"] == goal.words["shape"]) == (len(alike) == 1)
            axis, extreme = {"top": (0, min), "bottom": (0, max), "left": (1, min), "right": (1, max)}.get(
                side, (2, max)
            )
            assert here[axis] == pytest.approx(extreme(place[axis] for place in alike))


@pytest.mark.parametrize(
    ("split", "mode", "expected"),
    [
        ("seen-colors", "test", "blue red green yellow brown gray cyan"),
        ("unseen-colors", "train", "blue red green yellow brown gray cyan"),
        ("unseen-colors", "val", "blue red green orange purple pink white"),
        ("full", "train", "blue red green yellow brown gray cyan orange purple pink white"),
    ],
)
def test_colour_splits(split, mode, expected):
    layouts = [lay_out(f"stack-block-pyramid-seq-{split}", seed, mode) for seed in range(10)]
    assert {goal.words["block"] for layout in layouts for goal in layout.goals} == set(expected.split())


def test_shape_and_object_splits():
    def met(name, mode, word, seeds=40):
        return {goal.words[word] for seed in range(seeds) for goal in lay_out(name, seed, mode).goals}

    unseen = {"letter E", "letter L", "ring", "hexagon", "heart", "letter M"}
    train, test = (met("assembling-kits-seq-seen-colors", mode, "shape", 20) for mode in ("train", "test"))
    assert test == unseen and len(train - unseen) == len(train) == 14
    assets = HouseholdObjects()
    assert (len(set(assets.names)), len(assets.held_out)) == (56, 19)
    train, test = (met("packing-unseen-google-objects-seq", mode, "object", 15) for mode in ("train", "test"))
    assert test <= set(assets.held_out) and not train & set(assets.held_out)
    seen = met("packing-seen-google-objects-seq", "train", "object", 15)
    assert seen & set(assets.held_out) and seen - set(assets.held_out)


@pytest.mark.parametrize("name", [name for name in TASK_DEFS if "colors" not in name])
def test_scenes_fit_the_table_and_the_state_vector(name):
    table = shapely.box(0.25, -0.5, 0.75, 0.5).buffer(0.011)  # the fixture's ends stick out of its footprint
    for seed in range(5):
        layout = lay_out(name, seed)
        assert (
            len(layout.bodies) <= TASK_DEFS[name].max_objects
            and (layout.max_steps or 1) <= TASK_DEFS[name].max_steps
        )
        assert sum(goal.weight for goal in layout.goals) == pytest.approx(1)
        if not any(heaped in name for heaped in ("hanoi", "rope", "piles", "pallet")):
            solids = [body for body in layout.bodies if body.model.collisions]
            clouds = [
                body.pose.apply(np.vstack([p.corners() for p in body.model.collisions])) for body in solids
            ]
            prints = [shapely.MultiPoint(cloud[:, :2]).convex_hull for cloud in clouds]
            assert all(table.contains(each) for each in prints)
            assert not any(a.intersects(b) for a, b in itertools.combinations(prints, 2))


class ArraysOnly(pickle.Unpickler):
    def find_class(self, module, name):
        assert module.startswith("numpy") and name in ("_reconstruct", "ndarray", "dtype", "scalar")
        return getattr(np._core.multiarray, name)


@pytest.mark.parametrize("index", range(10))
def test_upstreams_recorded_episodes(make, index):
    folder = shared_file("samples/ravens/block-insertion-train")
    actions, rewards, infos = (
        ArraysOnly(io.BytesIO(sorted((folder / kind).iterdir())[index].read_bytes())).load()
        for kind in ("action", "reward", "info")
    )
    block, fixture = (pose_from_vector([*infos[-1][number][0], *infos[-1][number][1]]) for number in (5, 6))
    env = make("ravens_block_insertion", obs_type="states")
    env.reset(seed=0)
    episode = env.unwrapped.episode
    episode.layout.goals[0].targets = [fixture]
    assert share(episode.layout, {0: block}) == share(episode.layout, {0: fixture}) == sum(rewards) == 1

    # Their oracle's action tells where the block lay. From there it succeeds in this physics too.
    pick, place = (pose_from_vector(np.hstack(pose)) for pose in actions[0].values())
    start = pick.compose(place.inverse()).compose(fixture)
    assert share(episode.layout, {0: start}) == 0
    episode.world.client.resetBasePositionAndOrientation(
        episode.world.body_ids[1], fixture.position, fixture.xyzw
    )
    episode.world.move_object(0, start)
    episode.world.settle()
    assert env.step(actions[0])[1:3] == (1, True)
