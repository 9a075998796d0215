"""The options of `make`, each declared once.

To add one, declare it in `MakeOptions` and use it in `stack.build`. The signatures and docstrings of `make`,
`make_vec` and `wrap`, the check, the command-line flag, the recipe, and the rules for replays and snapshots
all follow from the declaration.
"""

import ast
import contextlib
import dataclasses
import enum
import functools
import inspect
import itertools
import math
import os
import sys
import typing
from collections.abc import Callable, Mapping, Sequence
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeAlias, TypedDict, TypeVar

import numpy as np

from envwrap.core import checks
from envwrap.core.checks import CameraId
from envwrap.core.signatures import show_keywords
from envwrap.core.variations import RGB_ONLY, check_distractions, check_image_types, check_randomize
from envwrap.embed.catalog import check_device, check_precision
from envwrap.embed.protocol import VideoTextModel

Check: TypeAlias = Callable[[str, Any], Any]
"""Takes an option's name and value. Returns the value in its plain form, or raises ValueError."""

FilePath: TypeAlias = str | os.PathLike[str]
ImageSize: TypeAlias = int | Sequence[int]
Cameras: TypeAlias = CameraId | Sequence[CameraId]
ImageType: TypeAlias = Literal["rgb", "depth", "segmentation"]
WrapperEntry: TypeAlias = str | Callable[..., Any] | tuple[str | Callable[..., Any], Mapping[str, Any]]

_Function = TypeVar("_Function", bound=Callable[..., Any])


class Stage(enum.Enum):
    """Where an option acts. This decides what recipes, recordings and replays do with it."""

    DYNAMICS = "Inside the recorder, on what happens. A replay cannot change it."
    OBSERVATION = "Inside the recorder, only on what is observed. A replay may change it."
    OUTER = "Outside the recorder. A recording's recipe has its default."
    RUN = "On this run alone. No recipe has it."


@dataclasses.dataclass(frozen=True)
class Option:
    """The rules of one option. Its name, type and meaning are its line and docstring in `MakeOptions`.

    Attributes:
        stage: Where it acts.
        default: Its value if it is not given.
        per_task: Whether the default is instead the task's attribute of the same name.
        check: `check(name, value)` returns the value in its plain form, or raises ValueError. It is not
            needed for a bool, a positive int, any finite float, a `Literal`, a path or an image size.
        other_names: What other libraries call it, for the hint in an error.
        in_snapshots: False if a snapshot may be restored into an env that has another value.
        in_recordings: False if it suits only this machine, so that a recording's recipe has its default.
        annotation: Its type, which `OPTIONS` fills in.
        meaning: Its docstring, which `OPTIONS` fills in.
    """

    stage: Stage
    default: object = None
    per_task: bool = False
    check: Check | None = None
    other_names: tuple[str, ...] = ()
    in_snapshots: bool = True
    in_recordings: bool = True
    annotation: object = None
    meaning: str = ""

    @property
    def types(self) -> frozenset[object]:
        """The members of its type, without None."""
        return members_of(self.annotation)

    def checked(self, name: str, value: object) -> Any:
        """Return a value of this option in its plain form, or raise a ValueError that names the option."""
        if self.choices:
            return checks.check_choice(name, value, self.choices)
        return (self.check or _CHECK_OF_TYPE[self.types])(name, value)

    @property
    def choices(self) -> tuple[str, ...]:
        """The values of a `Literal` type, and none for other types."""
        return next((typing.get_args(each) for each in self.types if typing.get_origin(each) is Literal), ())

    @property
    def default_text(self) -> str:
        """The default, as the manual and `help` show it."""
        return "the task's" if self.per_task else repr(self.default).replace("'", '"')


def members_of(annotation: object) -> frozenset[object]:
    """Return the types that a union consists of, without None."""
    is_union = typing.get_origin(annotation) in (typing.Union, UnionType)
    return frozenset(typing.get_args(annotation) if is_union else [annotation]) - {NoneType}


def _check_bool_or_path(name: str, value: object) -> bool | str:
    return (
        checks.check_path(name, value)
        if isinstance(value, str | os.PathLike)
        else checks.check_bool(name, value)
    )


_CHECK_OF_TYPE: dict[frozenset[object], Check] = {
    members_of(bool): checks.check_bool,
    members_of(int): checks.check_int,
    members_of(float): checks.check_float,
    members_of(FilePath): checks.check_path,
    members_of(ImageSize): checks.check_image_size,
    members_of(Cameras): lambda _, cameras: checks.check_cameras(cameras),
    members_of(bool | FilePath): _check_bool_or_path,
}


_check_seed = functools.partial(checks.check_int, least=0)


def _check_dtype(name: str, value: object) -> str:
    return checks.check_float_dtype(name, value).name


def _check_time_limit(name: str, value: object) -> float:
    """Accept a number of steps, or infinity. A recipe holds that as "inf", since JSON has no such number."""
    is_infinite = isinstance(value, str | float | np.floating) and value in ("inf", math.inf)
    return math.inf if is_infinite else checks.check_int(name, value)


def _check_keywords(name: str, value: object) -> dict[str, Any]:
    """Accept a mapping whose keys are text."""
    if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
        raise ValueError(f"{name} must be a dict of keywords; got {value!r}.")
    return dict(value)


def _check_wrappers(name: str, value: object) -> tuple[tuple[Any, dict[str, Any]], ...]:
    """Return a (wrapper, keywords) pair for each entry of a list, or for a lone entry."""

    def is_pair(entry: object) -> bool:
        return isinstance(entry, list | tuple) and len(entry) == 2 and isinstance(entry[1], Mapping)

    def as_pair(entry: Any) -> tuple[Any, dict[str, Any]]:
        """Return one entry as a wrapper and its keywords."""
        wrapper, keywords = entry if is_pair(entry) else (entry, {})
        if not isinstance(wrapper, str) and not callable(wrapper):
            raise ValueError(
                f"Each of {name} must be a name, a (name, kwargs) pair or a callable; got {entry!r}."
            )
        return wrapper, dict(keywords)

    if isinstance(value, list | tuple) and not is_pair(value):
        return tuple(map(as_pair, value))
    return (as_pair(value),) if value else ()


class MakeOptions(TypedDict, total=False):
    """The keywords of `make`, `make_vec` and `wrap`. One that is given as None counts as not given.

    Each docstring below is shown by editors, by `help`, by the command line and in the manual's table.
    """

    obs_type: Annotated[
        Literal["states", "pixels", "both", "dict"] | None,
        Option(Stage.OBSERVATION, per_task=True, other_names=("from_pixels", "pixels_only")),
    ]
    """What is observed: "states" (one flat vector), "pixels" (a uint8 image), "both" (a dict of "state" and
    "pixels") or "dict" (the named entries of the backend)."""

    img_size: Annotated[
        ImageSize | None,
        Option(Stage.OBSERVATION, per_task=True, other_names=("height", "width", "image_size")),
    ]
    """The size of observed images: one side, or (height, width), up to 4096. Most tasks have 64."""

    cameras: Annotated[Cameras, Option(Stage.OBSERVATION, other_names=("camera", "camera_id", "camera_name"))]
    """A camera's name or index, or a list of them, whose images are joined along channels. None is the task's
    own camera."""

    image_types: Annotated[
        str | Sequence[ImageType], Option(Stage.OBSERVATION, default=RGB_ONLY, check=check_image_types)
    ]
    """The images that a MuJoCo task observes, of "rgb", "depth" and "segmentation". With more than "rgb", the
    observation is a dict of "pixels", "depth" and "segmentation"."""

    distractions: Annotated[
        str | Mapping[str, Any] | None, Option(Stage.OBSERVATION, check=check_distractions)
    ]
    """Changes to a MuJoCo task's images: "easy", "medium", "hard", or a dict with any of "color", "light",
    "camera", "background", "floor" and "dynamic"."""

    channels_last: Annotated[bool, Option(Stage.OBSERVATION, default=False, other_names=("channels_first",))]
    """Give images as (height, width, channels), not with the channels first."""

    renderer: Annotated[Literal["fast", "native"], Option(Stage.OBSERVATION, default="fast")]
    """Which renderer makes the images: "fast" (on the CPU, with no OpenGL) or "native" (the simulator's own,
    and the only one for RLBench)."""

    render_size: Annotated[ImageSize | None, Option(Stage.OBSERVATION, per_task=True, in_snapshots=False)]
    """The size of `env.render()` and of videos, which show the first camera. Most tasks have (240, 320). If
    no pixels are observed, `img_size` sets it too."""

    action_repeat: Annotated[int, Option(Stage.DYNAMICS, default=1, other_names=("frame_skip", "frameskip"))]
    """How many control steps each action is held for. Rewards add up, with the env's discounts."""

    frame_stack: Annotated[int, Option(Stage.OUTER, default=1, other_names=("num_stack", "n_stack"))]
    """How many of the latest observations are joined into one, oldest first."""

    time_limit: Annotated[
        int | float | None,
        Option(Stage.DYNAMICS, per_task=True, check=_check_time_limit, other_names=("max_episode_steps",)),
    ]
    """The most control steps in an episode, counted before action repeat. `math.inf` means no limit."""

    randomize: Annotated[Mapping[str, Sequence[float]] | None, Option(Stage.DYNAMICS, check=check_randomize)]
    """Fields of a MuJoCo task's model, such as `{"body_mass": (0.5, 1.5)}`. At each reset, each of their
    elements is its original value times a uniform draw from the range."""

    normalize_actions: Annotated[bool | FilePath | None, Option(Stage.DYNAMICS, per_task=True)]
    """Take actions in [-1, 1]. True maps that onto the bounds of the action space, and a path maps it onto a
    dataset's range."""

    normalize_obs: Annotated[bool | FilePath, Option(Stage.OUTER, default=False, other_names=("norm_obs",))]
    """Normalise floating observations: True by running statistics, a path by a dataset's range."""

    normalize_reward: Annotated[bool, Option(Stage.OUTER, default=False, other_names=("norm_reward",))]
    """Divide rewards by the running standard deviation of the discounted return."""

    dtype: Annotated[str | type | np.dtype, Option(Stage.DYNAMICS, default="float32", check=_check_dtype)]
    """The type of floating observations and actions: "float16", "float32" or "float64"."""

    # `embed_settings` checks the model, together with the options that go with it.
    embed: Annotated[str | VideoTextModel | None, Option(Stage.OBSERVATION, check=lambda _, model: model)]
    """A video model, whose embedding of the latest frames joins the observation: "viclip", "viclip-l14",
    "internvideo2", "xclip" or a model object."""

    embed_weights: Annotated[FilePath | None, Option(Stage.OBSERVATION)]
    """The video model's checkpoint. None downloads it from the Hugging Face hub."""

    embed_device: Annotated[
        str | int | None,
        Option(Stage.OBSERVATION, check=check_device, in_snapshots=False, in_recordings=False),
    ]
    """The torch device of the model, such as "cpu" or "cuda:1". None takes CUDA if there is one."""

    embed_precision: Annotated[str | None, Option(Stage.OBSERVATION, check=check_precision)]
    """The type that the video model computes in: "float16", "bfloat16", or "float32" if None."""

    embed_size: Annotated[ImageSize | None, Option(Stage.OBSERVATION)]
    """Render frames of this size for the video model, such as 224. None uses observed ones."""

    embed_stride: Annotated[int, Option(Stage.OBSERVATION, default=1)]
    """Embed one clip in this many, and repeat its vector in between."""

    embed_deferred: Annotated[
        bool, Option(Stage.OBSERVATION, default=False, in_snapshots=False, in_recordings=False)
    ]
    """Embed each episode when it ends, and give the vectors in its last info."""

    embed_batch_size: Annotated[int | None, Option(Stage.OBSERVATION, in_snapshots=False)]
    """The most clips in one forward pass of the video model."""

    wrappers: Annotated[
        WrapperEntry | Sequence[WrapperEntry], Option(Stage.OUTER, default=(), check=_check_wrappers)
    ]
    """More wrappers, applied outermost, the first innermost. Each is a registered name, a class or function
    that takes an env, or a pair of either and a dict of its keywords."""

    inner_wrappers: Annotated[
        WrapperEntry | Sequence[WrapperEntry], Option(Stage.OBSERVATION, default=(), check=_check_wrappers)
    ]
    """As `wrappers`, but applied to single frames: inside the embedding, the recorder and the frame stack."""

    task_kwargs: Annotated[
        Mapping[str, Any] | None, Option(Stage.DYNAMICS, check=_check_keywords, other_names=("env_kwargs",))
    ]
    """Keywords for the task alone, which may have any name, even that of another option."""

    record: Annotated[FilePath | None, Option(Stage.RUN)]
    """A folder in which to save the episodes."""

    record_every: Annotated[int, Option(Stage.RUN, default=1)]
    """Save one episode in this many, starting with the first."""

    record_obs: Annotated[Literal["states"] | None, Option(Stage.RUN)]
    """With "states", save the state vector whatever the agent observes, and no embedding."""

    seed: Annotated[int | None, Option(Stage.RUN, check=_check_seed, other_names=("random",))]
    """The seed of the first reset. A number that follows from it seeds `action_space`."""


class _AllOptions(MakeOptions, total=False):
    """Adds `api`, which stands apart because the overloads of `make` choose their result by it."""

    api: Annotated[
        Literal["gymnasium", "dm_env"], Option(Stage.OUTER, default="gymnasium", in_snapshots=False)
    ]
    """The interface of the env: "gymnasium" or "dm_env"."""


def _read_options() -> dict[str, Option]:
    """Return each option, with its type from its line and its meaning from the docstring below that line."""
    meanings = {}
    with contextlib.suppress(OSError):  # an install without source files works, with less help
        for block in ast.parse(inspect.getsource(sys.modules[__name__])).body:
            for line, below in itertools.pairwise(getattr(block, "body", ())):
                if isinstance(line, ast.AnnAssign) and isinstance(below, ast.Expr):
                    meanings[ast.unparse(line.target)] = " ".join(ast.literal_eval(below.value).split())
    options = {}
    for name, hint in typing.get_type_hints(_AllOptions, include_extras=True).items():
        annotation, option = typing.get_args(hint)
        options[name] = dataclasses.replace(option, annotation=annotation, meaning=meanings.get(name, ""))
    return options


OPTIONS = _read_options()


def options_at(*stages: Stage) -> list[str]:
    """Return the names of the options that act at these stages."""
    return [name for name, option in OPTIONS.items() if option.stage in stages]


def takes_options(function: _Function) -> _Function:
    """Show every option in the signature of a function that takes `**options`, and in its docstring."""
    meanings = {name: f"{each.meaning} Default: {each.default_text}." for name, each in OPTIONS.items()}
    show_keywords(function, ((name, o.annotation, o.default, meanings[name]) for name, o in OPTIONS.items()))
    return function
