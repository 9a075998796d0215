"""RLBench-style tasks on MuJoCo."""
