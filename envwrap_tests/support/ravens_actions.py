"""Actions for the Ravens tasks, and episodes of their experts."""

import hashlib

import envwrap

UPRIGHT = (0, 0, 0, 1)
IDLE = {"pose0": (0.25, 0.0, 0, *UPRIGHT), "pose1": (0.25, 0.0, 0, *UPRIGHT)}


def demonstrate(env, seed):
    """Run the expert, and return the reset's result and then each step's."""
    policy, results = envwrap.expert(env), [env.reset(seed=seed)]
    while len(results) == 1 or not any(results[-1][2:4]):
        results.append(env.step(policy(results[-1][0], results[-1][-1])))
    return results


def digest(name, *seeds):
    """Return a hash of the last seed's reset and first step."""
    with envwrap.make(name, obs_type="states", time_limit=1, dtype="float64") as env:
        return hashlib.sha256(repr([demonstrate(env, seed) for seed in seeds][-1]).encode()).hexdigest()
