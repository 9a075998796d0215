"""The extra tasks, from GenRL and URLB: the suite's bodies, resets and observations, with other rewards."""
