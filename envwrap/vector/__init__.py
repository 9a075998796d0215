"""Many envs at once. `VectorEnv` does the autoreset, and an `EnvRunner` runs the envs."""
