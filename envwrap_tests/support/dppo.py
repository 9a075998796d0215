"""Reading a DPPO file, and the states that it should hold."""

import numpy as np

ARM = ("eef_pos", "eef_quat", "gripper_qpos")
USUAL = [*(f"robot0_{part}" for part in ARM), "object"]


def states(demos, keys):
    return np.concatenate([np.hstack([demo[key][:-1] for key in keys]) for demo in demos])


def loaded(path):
    with np.load(path, allow_pickle=False) as file:
        return dict(file)
