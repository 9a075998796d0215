"""Multiplies fields of a model by random factors, and keeps what MuJoCo derives from them consistent."""

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from envwrap.backends.mujoco.model_changes import ModelChanges
from envwrap.core.arrays import Floats
from envwrap.core.checks import unknown_name_error
from envwrap.render.mujoco.imports import MjData, MjModel, mujoco

_GEOMETRY = {"geom_size", "geom_pos", "body_ipos"}  # these move the bounding volumes of a body
_WITH_DERIVED = _GEOMETRY | set(
    """body_mass body_inertia body_pos dof_armature tendon_armature actuator_gear site_pos cam_pos light_pos
    light_dir""".split()  # noqa: SIM905
)
FIELDS = _WITH_DERIVED | set(
    """opt.gravity opt.wind opt.magnetic opt.density opt.viscosity opt.impratio body_gravcomp dof_damping
    dof_frictionloss jnt_stiffness jnt_range jnt_actfrcrange geom_friction geom_solref pair_friction
    pair_solref tendon_stiffness tendon_damping tendon_frictionloss actuator_gainprm actuator_biasprm
    actuator_dynprm actuator_forcerange site_size geom_rgba site_rgba mat_rgba mat_specular mat_shininess
    mat_reflectance mat_emission light_ambient light_diffuse light_specular cam_fovy""".split()  # noqa: SIM905
)
"""Those that stay valid if they are multiplied. A quaternion would not, nor would the timestep."""

# With a factor for each number, inertias could break the triangle inequality, and a range's ends could cross.
_ONE_FACTOR_A_ROW = {"body_inertia", "jnt_range", "jnt_actfrcrange", "actuator_forcerange"}
_COLORS = {"geom_rgba", "site_rgba", "mat_rgba"}
_DEFAULT_COLOR = (0.5, 0.5, 0.5, 1.0)
_POSITIVE = {
    "body_mass",
    "body_inertia",
    "geom_size",
    "geom_solref",
    "pair_solref",
    "opt.impratio",
    "cam_fovy",
}
# The bindings' name for the owner of a field's rows, where that is not the field's prefix.
_OWNERS = {"jnt": "joint", "dof": "joint", "mat": "material", "cam": "camera"}
_SIZED_SHAPES = range(int(mujoco.mjtGeom.mjGEOM_SPHERE), int(mujoco.mjtGeom.mjGEOM_BOX) + 1)


class _Entry(NamedTuple):
    """One key of `randomize`: the rows of a field that it names, and the range of their factors."""

    key: str
    field: str
    rows: Any
    low: float
    high: float


def _view(changes: ModelChanges, field: str) -> NDArray[Any]:
    """Return a live view of a field, in the shape that MuJoCo's bindings give it."""
    if field.startswith("opt."):
        return changes.fields[field][0, ...]
    return getattr(changes.model, field)  # type: ignore[no-any-return]


def _rows_named(model: MjModel, field: str, name: str) -> Any:
    """Return the index of the element of a field that has a name. A joint may have several rows."""
    prefix = field.partition("_")[0]
    if field.startswith("opt."):
        raise ValueError(f"randomize cannot name an element of {field}. Leave out '/{name}'.")
    kind = _OWNERS.get(prefix, prefix)
    count = getattr(model, {"dof": "njnt", "actuator": "nu"}.get(prefix, f"n{prefix}"))
    names = [getattr(model, kind)(index).name for index in range(count)]
    if not name or name not in names:
        raise unknown_name_error(f"{kind} in randomize:", name, filter(None, names))
    return np.flatnonzero(model.dof_jntid == names.index(name)) if prefix == "dof" else names.index(name)


def _entry(changes: ModelChanges, key: str, low: float, high: float) -> _Entry:
    """Return what a key of `randomize` names, or raise ValueError if that cannot be multiplied."""
    model, (field, slash, name) = changes.model, key.partition("/")
    if field not in FIELDS:
        if field in changes.fields or hasattr(model, field):
            raise ValueError(
                f"randomize cannot safely multiply {field}. It takes: {', '.join(sorted(FIELDS))}."
            )
        raise unknown_name_error("field in randomize:", field, sorted(FIELDS))
    if field in _POSITIVE and low == 0:
        raise ValueError(f"The factors of randomize[{key!r}] must be above 0.")
    rows = _rows_named(model, field, name) if slash else ...
    if field == "geom_size" and model.geom_fluid[rows].any():
        raise ValueError(f"randomize cannot change {key}, on which this model's fluid forces depend.")
    if field == "geom_size" and slash and model.geom_type[rows] not in _SIZED_SHAPES:
        raise ValueError(
            f"randomize cannot change {key}: a plane, a mesh or a height field has no such size."
        )
    if not _view(changes, field)[rows].any():
        warnings.warn(f"randomize[{key!r}] has no effect: the model has only zeros there.", stacklevel=1)
    return _Entry(key, field, rows, low, high)


class ModelScaler:
    """Multiplies the fields of one model.

    Args:
        changes: The model's tracker.
        ranges: The option `randomize`.

    Raises:
        ValueError: A field or an element does not exist, or cannot safely change.
    """

    def __init__(self, changes: ModelChanges, ranges: Mapping[str, tuple[float, float]]) -> None:
        self.changes = changes
        # Sorted, a named element follows its whole field, and so replaces that draw.
        self._entries = [_entry(changes, key, *ranges[key]) for key in sorted(ranges)]
        self._fields = {entry.field: _view(changes, entry.field) for entry in self._entries}
        derives = not _WITH_DERIVED.isdisjoint(self._fields)
        self._scratch: MjData | None = mujoco.MjData(changes.model) if derives else None

    def scale(self, generator: np.random.Generator) -> dict[str, Any]:
        """Multiply the model's values by new draws. Return the factors, by the keys of `randomize`."""
        model, factors = (
            self.changes.model,
            {field: np.ones(view.shape) for field, view in self._fields.items()},
        )
        for _, field, rows, low, high in self._entries:
            shape = factors[field][rows].shape
            shape = (*shape[:-1], 1) if field in _ONE_FACTOR_A_ROW else shape
            factors[field][rows] = generator.uniform(low, high, shape)
        if "geom_size" in factors:
            factors["geom_size"][~np.isin(model.geom_type, _SIZED_SHAPES)] = 1
        for field in _COLORS.intersection(factors):
            factors[field][:, 3] = 1  # an alpha below 1 would take a geom out of depth images
        if "body_mass" in factors:
            model.body_inertia[:] *= factors["body_mass"][:, None]
        if "actuator_gainprm" in factors and "actuator_biasprm" not in factors:
            _keep_servos_on_target(model, factors["actuator_gainprm"][:, 0])
        inherited = {
            field: _shows_material(model, field) for field in ("geom_rgba", "site_rgba") if field in factors
        }
        for field, view in self._fields.items():
            view *= factors[field]
        for field, rows in inherited.items():
            rows &= (factors[field] != 1).any(axis=1)
            materials = getattr(model, field.replace("rgba", "matid"))[rows]
            self._fields[field][rows] = model.mat_rgba[materials] * factors[field][rows]
        if self._scratch:
            self._derive()
        return {entry.key: factors[entry.field][entry.rows].copy()[()] for entry in self._entries}

    def _derive(self) -> None:
        """Let MuJoCo compute its constants again, such as the masses of subtrees and the bounds of geoms."""
        model = self.changes.model
        if "bvh_aabb" in self.changes.fields:
            mujoco.mj_setConst(model, self._scratch)
            return
        # With meshes, the bounding volumes are too large for each env and each snapshot to have its own.
        # They stay as they are, and MuJoCo does without them if they no longer fit.
        of_bodies = model.bvh_aabb[: (model.body_bvhadr + model.body_bvhnum).max(initial=0)]
        volumes = of_bodies.copy()
        mujoco.mj_setConst(model, self._scratch)
        of_bodies[:] = volumes
        if not _GEOMETRY.isdisjoint(self._fields):
            model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_MIDPHASE)


def _shows_material(model: MjModel, field: str) -> NDArray[np.bool_]:
    """Return which geoms or sites have their material's colour. Any change to their own would replace it."""
    has_material = getattr(model, field.replace("rgba", "matid")) >= 0
    return np.asarray(has_material & (getattr(model, field) == _DEFAULT_COLOR).all(axis=1))


def _keep_servos_on_target(model: MjModel, factors: Floats) -> None:
    """Multiply the bias in which a position or a velocity servo repeats its gain."""
    gains, biases = model.actuator_gainprm[:, 0], model.actuator_biasprm
    is_affine = model.actuator_biastype == mujoco.mjtBias.mjBIAS_AFFINE
    by_position = is_affine & (biases[:, 1] == -gains)
    by_velocity = is_affine & (biases[:, 1] == 0) & (biases[:, 2] == -gains)
    biases[by_position, 1] *= factors[by_position]
    biases[by_velocity, 2] *= factors[by_velocity]
