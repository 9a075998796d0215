"""Seeded random MuJoCo models, which every MuJoCo from 3.3 on can load."""

import numpy as np

from envwrap.render.mujoco.imports import mujoco

_SOLIDS = ("sphere", "capsule", "ellipsoid", "cylinder", "box")
_DECORATIONS = ("arrow", "arrow1", "arrow2", "line", "linebox", "triangle", "sphere", "capsule", "box")


def _tag(tag, inside="", **attributes):
    texts = {
        key: " ".join(map(str, np.ravel(value))) for key, value in attributes.items() if value is not None
    }
    return (
        f"<{tag} "
        + " ".join(f'{key.rstrip("_")}="{text}"' for key, text in texts.items())
        + f">{inside}</{tag}>"
    )


class _Maker:
    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.between = self.random.uniform

    def chance(self, share):
        return self.random.random() < share

    def pick(self, *options):
        return options[self.random.integers(len(options))]

    def flag(self, share):
        return str(self.chance(share)).lower()

    def rgba(self):
        return (*self.between(0.1, 1, 3), self.pick(1, 1, 1, 1, 1, 1, 1, 0.6, 0.3, 0, -0.5))

    def texture(self, name, kind):
        side, builtin = self.pick(32, 50, 64), self.pick("checker", "gradient")
        colors = {"rgb1": self.between(0.4, 1, 3), "rgb2": self.between(0.1, 0.7, 3)}
        return _tag("texture", name=name, type=kind, builtin=builtin, width=side, height=side, **colors)

    def material(self, index):
        texture = self.pick(None, "flat", "flat", "cube")
        return _tag(
            "material",
            name=f"m{index}",
            texture=texture,
            texrepeat=self.between(0.5, 3, 2),
            texuniform=self.flag(0 if (index, texture) == (0, "cube") else 0.5),  # see Limit.ENDLESS_CUBE_MAP
            emission=self.pick(0, 0, 0.3),
            specular=self.between(0, 1),
            shininess=self.between(0.05, 1),
            reflectance=self.pick(0, 0, 0.3),
            rgba=(*self.between(0.4, 1, 3), 1),
        )

    def assets(self):
        sky = self.texture("sky", "skybox") if self.chance(0.7) else ""
        materials = "".join(map(self.material, range(4)))
        mesh = _tag("mesh", name="rock", vertex=self.between(-0.35, 0.35, (14, 3)))
        hills = _tag(
            "hfield",
            name="hills",
            nrow=5,
            ncol=7,
            size=(0.5, 0.4, 0.3, 0.1),
            elevation=self.between(0, 1, 35),
        )
        return sky + self.texture("flat", "2d") + self.texture("cube", "cube") + materials + mesh + hills

    def light(self):
        position = np.array([*self.between(-2, 2, 2), self.between(2, 4)])
        if hasattr(mujoco, "mjtLightType"):
            kind = {"type": self.pick("spot", "spot", "directional", "directional", "point")}
        else:
            kind = {"directional": self.flag(0.5)}
        return _tag(
            "light",
            pos=position,
            dir=self.between(-0.5, 0.5, 3) - position,
            diffuse=self.between(0.1, 0.6, 3),
            ambient=self.between(0, 0.15, 3),
            specular=self.between(0, 0.5, 3),
            castshadow=self.flag(0.5),
            cutoff=self.pick(30, 45, 80, 100, 180),
            exponent=self.pick(0, 2.5, 10),
            attenuation=self.pick((1, 0, 0), (0.5, 0.1, 0.03)),
            **kind,
        )

    def looks(self):
        return {"material": f"m{self.random.integers(4)}"} if self.chance(0.5) else {"rgba": self.rgba()}

    def place(self):
        return np.array([*self.between(-1, 1, 2), self.between(0.1, 0.9)])

    def thing(self):
        kind = self.pick(*_SOLIDS, *_SOLIDS, "mesh", "mesh", "hfield", "site")
        common = {"pos": self.place(), "quat": self.random.normal(size=4), **self.looks()}
        if kind in ("mesh", "hfield"):
            return _tag("geom", type=kind, **{kind: "rock" if kind == "mesh" else "hills"}, **common)
        tag, kind = ("site", self.pick(*_SOLIDS)) if kind == "site" else ("geom", kind)
        return _tag(tag, type=kind, size=self.between(0.1, 0.35, 3), group=self.pick(0, 1, 2, 4), **common)

    def flex(self):
        dim = self.pick(1, 2, 3)
        shape = {"type": "grid", "dim": dim, "count": [3] * dim + [1] * (3 - dim), "spacing": (0.25,) * 3}
        place = {"pos": np.add(self.place(), (0, 0, 0.4)), "euler": self.between(-40, 40, 3)}
        inside = '<edge equality="true"/>'
        return _tag("flexcomp", inside, name="f", radius=0.03, rgba=self.rgba(), **shape, **place)

    def camera(self):
        turn, rise = self.between(0, 2 * np.pi), self.between(0.15, 1.2)
        back = np.array([np.cos(turn) * np.cos(rise), np.sin(turn) * np.cos(rise), np.sin(rise)])
        right = np.array([-np.sin(turn), np.cos(turn), 0])
        lens = {"fovy": self.between(35, 70)}
        if self.chance(0.15):
            new = hasattr(mujoco, "mjtProjection")
            lens = {"fovy": 3, **({"projection": "orthographic"} if new else {"orthographic": "true"})}
        position = back * self.between(2.2, 3.5) + (0, 0, 0.4)
        return _tag("camera", pos=position, xyaxes=(right, np.cross(back, right)), **lens)

    def visual(self):
        cuts = self.pick((28, 16), (28, 16), (28, 16), (6, 4))
        quality = {"shadowsize": self.pick(2048, 2048, 0), "offsamples": self.pick(4, 4, 4, 0)}
        headlight = {"active": self.pick(1, 1, 0), "ambient": self.between(0, 0.3, 3)}
        return (
            _tag("quality", numslices=cuts[0], numstacks=cuts[1], numquads=self.pick(1, 4), **quality)
            + _tag("headlight", **headlight)
            + _tag("map", fogstart=0.5, fogend=3, haze=self.between(0.1, 0.5), znear=0.05)
            + _tag("rgba", fog=(*self.between(0, 1, 3), 1), haze=(*self.between(0, 1, 3), 1))
        )

    def xml(self):
        half = self.pick((0, 0), (2, 2), (3, 1.5))
        # In OpenGL's shadow map a floor speckles itself, unless it casts no shadow.
        casts = "false" if hasattr(mujoco.MjModel, "geom_castshadow") else None
        floor = _tag("geom", type="plane", size=(*half, self.pick(0.1, 0.5)), material="m0", castshadow=casts)
        lights = "".join(self.light() for _ in range(self.random.integers(4)))
        things = "".join(self.thing() for _ in range(self.random.integers(3, 9)))
        world = self.camera() + floor + lights + things + (self.flex() if self.chance(0.3) else "")
        parts = {"visual": self.visual(), "asset": self.assets(), "worldbody": world}
        return _tag("mujoco", '<statistic extent="2"/>' + "".join(_tag(*part) for part in parts.items()))


def random_model(seed):
    return mujoco.MjModel.from_xml_string(_Maker(seed).xml())


def vary_scene(both, seed):
    """Give the scene of a `BothWays` random options, flags and decorations."""
    maker = _Maker([seed, 1])
    both.option.geomgroup[4] = both.option.sitegroup[4] = maker.chance(0.5)
    for name in ("FLEXVERT", "FLEXFACE", "FLEXSKIN", "FLEXEDGE", "TEXTURE", "CONVEXHULL", "TRANSPARENT"):
        both.option.flags[getattr(mujoco.mjtVisFlag, f"mjVIS_{name}")] ^= maker.chance(0.15)
    both.update()
    shares = {"shadow": 0.85, "reflection": 0.85, "skybox": 0.85, "haze": 0.7, "cull_face": 0.85}
    both.set_flags(
        **{name: maker.chance(share) for name, share in (shares | {"fog": 0.15, "additive": 0.15}).items()}
    )
    for _ in range(maker.random.integers(3)):
        kind, rotation, quat = maker.pick(*_DECORATIONS), np.empty(9), maker.random.normal(size=4)
        mujoco.mju_quat2Mat(rotation, quat / np.linalg.norm(quat))
        size = (
            (2, 0, 1)
            if kind == "line"
            else (0.05, 0.05, 1.5)
            if "arrow" in kind
            else maker.between(0.1, 0.4, 3)
        )
        both.decorate(kind, size, maker.place(), rotation, maker.rgba())
