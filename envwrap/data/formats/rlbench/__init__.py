"""RLBench's folders. Frame t holds o[t], and in `misc` the action and info of the step before."""
