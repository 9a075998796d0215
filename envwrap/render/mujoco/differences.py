"""What differs between the versions of MuJoCo from 3.3 on, in their scenes and in how OpenGL draws those."""

import re

from envwrap.jit.functions import inline
from envwrap.jit.kernels import Ptr
from envwrap.render.mujoco.c_api import MJV_GEOM, MJV_LIGHT
from envwrap.render.mujoco.imports import mujoco

_VERSION = tuple(map(int, re.findall(r"\d+", mujoco.__version__)[:3]))

PRIMITIVES_HAVE_UVS = _VERSION >= (3, 12)
"""Before, a 2D texture was cast onto a primitive along z, and `texrepeat` did not apply to a mesh's uvs."""

TWO_SIDED_TRIANGLES = _VERSION >= (3, 3, 5)

SKY_NEEDS_A_MATERIAL = _VERSION < (3, 3, 6)
"""Whether the sky is white in a model that has no material."""

_ROLE_COUNT, _RGB_ROLE = int(mujoco.mjtTextureRole.mjNTEXROLE), int(mujoco.mjtTextureRole.mjTEXROLE_RGB)


def geom_type(name: str) -> int:
    """Return the number of `mjGEOM_<name>`, or one that no geom has if this version lacks it."""
    return int(getattr(mujoco.mjtGeom, f"mjGEOM_{name}", -(2**40)))


def scene_flag(name: str) -> int:
    """Return the index of `mjRND_<name>` in a scene's flags, or -1 if this version lacks it."""
    return int(getattr(mujoco.mjtRndFlag, f"mjRND_{name}", -1))


@inline
def _material_texture(m: Ptr, material: int) -> tuple[int, int, float, float]:
    if material >= m.nmat:
        return -1, 0, 0.0, 0.0
    texture, uniform = m.mat_texid[material * _ROLE_COUNT + _RGB_ROLE], m.mat_texuniform[material]
    return texture, uniform, m.mat_texrepeat[2 * material], m.mat_texrepeat[2 * material + 1]


if "texid" in MJV_GEOM.members:

    @inline
    def texture_of(m: Ptr, mjv_geom: Ptr) -> tuple[int, int, float, float]:
        """Return the texture of a geom that has a material, its `texuniform`, and its two `texrepeat`."""
        if mjv_geom.texid < 0:
            return _material_texture(m, mjv_geom.matid)
        return mjv_geom.texid, mjv_geom.texuniform, mjv_geom.texrepeat[0], mjv_geom.texrepeat[1]
else:

    @inline
    def texture_of(m: Ptr, mjv_geom: Ptr) -> tuple[int, int, float, float]:
        return _material_texture(m, mjv_geom.matid)


if "castshadow" in MJV_GEOM.members:

    @inline
    def casts_shadow(mjv_geom: Ptr) -> bool:
        """Return whether a geom's own setting lets it cast shadows."""
        return bool(mjv_geom.castshadow)
else:

    @inline
    def casts_shadow(mjv_geom: Ptr) -> bool:
        return True


if "type" in MJV_LIGHT.members:
    _SPOT, _DIRECTIONAL = int(mujoco.mjtLightType.mjLIGHT_SPOT), int(mujoco.mjtLightType.mjLIGHT_DIRECTIONAL)

    @inline
    def light_kind(mjv_light: Ptr) -> tuple[bool, bool]:
        """Return whether a light is a spot, and whether it is directional. OpenGL ignores any other."""
        return mjv_light.type == _SPOT, mjv_light.type == _DIRECTIONAL
else:

    @inline
    def light_kind(mjv_light: Ptr) -> tuple[bool, bool]:
        return mjv_light.directional == 0, mjv_light.directional != 0
