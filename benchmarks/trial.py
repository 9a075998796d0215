"""One contender in a process of its own. For each number of steps on stdin it prints the seconds taken."""

import json
import multiprocessing
import os
import sys
import time

from benchmarks import contenders


def main() -> None:
    step = getattr(contenders, sys.argv[1])(contenders.Work(*json.loads(sys.argv[2])))
    step()
    print("took 0", flush=True)
    for line in sys.stdin:
        start = time.perf_counter()
        for _ in range(int(line)):
            step()
        print("took", time.perf_counter() - start, flush=True)
    for child in multiprocessing.active_children():
        child.kill()
    del step
    os._exit(0)  # GL contexts complain at a normal exit


if __name__ == "__main__":
    main()
