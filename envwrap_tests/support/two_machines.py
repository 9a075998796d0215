"""Collects on a Ray cluster of two network namespaces, and cuts the link between them meanwhile.

It must be the first process of new network, mount and process namespaces, so that it has no route out, and so
that all it starts ends with it. Each node sees a different empty file system at one path.
"""

import os
import secrets
import shutil
import subprocess
import sys
import time
from pathlib import Path

from envwrap.run.ray_executor import private_cluster_variables
from envwrap_tests.support.helpers import python_command, wait_for

HEAD, OTHER = "10.0.0.1", "10.0.0.2"
OPTIONS = {"obs_type": "both", "img_size": 200, "time_limit": 40, "keep_failures": True, "policy": "random"}
EPISODES = 24
COLLECT = f"""
    import sys, envwrap
    cluster = dict(executor="ray", address="{HEAD}:6379")
    (report,) = envwrap.collect("pusht", sys.argv[1], {EPISODES}, **cluster, **{OPTIONS})
    assert not report["crashed"], report
"""


def run(line, *prefix):
    subprocess.run([*prefix, *line.split()], check=True, stdout=subprocess.DEVNULL)


def start_ray(arguments, *prefix):
    small = "--disable-usage-stats --object-store-memory=100000000"
    run(f"-m ray.scripts.scripts start {arguments} {small}", *prefix, sys.executable)


def main(local, result, *cuts):
    """Cut the link for each number of seconds in `cuts`, and copy the dataset to `result`."""
    assert os.getpid() == 1
    other = subprocess.Popen(
        ["unshare", "-nm", "sh", "-c", "echo; exec sleep infinity"], stdout=subprocess.PIPE
    )
    other.stdout.readline()
    there = "nsenter", "--net", "--mount", "-t", str(other.pid)
    run(f"ip link add head type veth peer name other netns {other.pid}")
    for prefix, device, address in (((), "head", HEAD), (there, "other", OTHER)):
        run(f"ip address add {address}/30 dev {device}", *prefix)
        run(f"ip link set {device} up", *prefix), run("ip link set lo up", *prefix)
        run(f"mount -t tmpfs tmpfs {local}", *prefix), run("mount -t tmpfs tmpfs /dev/shm", *prefix)
    variables = private_cluster_variables(Path(local))
    shutil.copytree(local, f"/proc/{other.pid}/root{local}", dirs_exist_ok=True)
    del variables["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"]  # it would keep each node to its own loopback
    os.environ.update(variables, TMPDIR=local, RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex())
    start_ray(f"--head --node-ip-address={HEAD} --port=6379 --num-cpus=0 --include-dashboard=false")
    join = f"--address={HEAD}:6379 --node-ip-address={OTHER} --num-cpus=1"
    start_ray(join, *there)
    out = Path(local, "out")
    collecting = subprocess.Popen(python_command(COLLECT, out))

    def saved():
        return len(list(out.glob("*.h5")))

    for seconds in map(float, cuts):
        wanted = saved() + 3
        wait_for(lambda wanted=wanted: saved() >= wanted or collecting.poll() is not None)
        run("ip link set head down")
        time.sleep(seconds)
        print(f"cut for {seconds} s at {saved()} episodes", flush=True)
        assert collecting.poll() is None and saved() < EPISODES
        run("ip link set head up")
        if seconds > 60:  # Ray has given the node up, and that ends it
            start_ray(join, *there)
    assert collecting.wait(600) == 0
    assert not Path(f"/proc/{other.pid}/root{out}").exists()
    shutil.copytree(out, result)


if __name__ == "__main__":
    main(*sys.argv[1:])
