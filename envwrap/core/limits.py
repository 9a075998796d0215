"""The greatest value of each size and count that envwrap takes, as in docs/reference/limits.md."""

_INT64 = 2**63 - 1  # for a count that costs nothing until it is reached, and may stand for "never"

LIMITS = {
    "num_envs": 2**20,
    "workers": 2**14,
    "frame_stack": 10_000,
    "obs_steps": 10_000,
    "action_repeat": 100_000,
    "frameskip": 100_000,
    "action_steps": 100_000,
    "predict_steps": 100_000,
    "num_poles": 400,  # MuJoCo's XML cannot be nested 500 deep
    "hz": 4800,
    "cameras": 1024,
    "image_side": 4096,
    "texture_side": 2**16 - 1,
    "threads": 64,  # each has buffers of its own
    "max_geom": 10_000_000,
    "episodes": 10_000_000,  # their names have seven digits
    "episode_steps": 100_000_000,
    "resize": 8192,
    "length": 1_000_000,
    "slice_len": 1_000_000,
    "num_slices": 10_000_000,
    "batch_size": 10_000_000,
    "prefetch": 1024,
    "time_limit": _INT64,
    "max_episode_steps": _INT64,
    "record_every": _INT64,
    "attempts": _INT64,
    "offset": _INT64,
    "max_episodes": _INT64,
    "embed_stride": _INT64,
    "embed_batch_size": _INT64,
}
"""By the argument's name. `checks.check_int` applies a limit wherever it checks an argument of that name."""
