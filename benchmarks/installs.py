"""Install the last commit as users would, and use it. Run: python -m benchmarks.installs [CHECK ...]

Each check has a new environment outside the checkout. `wheel` and `git` need Linux's `unshare`. The
installer's own variables apply, such as PIP_CONSTRAINT to choose a build of torch.
"""

import argparse
import configparser
import contextlib
import email
import os
import re
import resource
import shlex
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
SETUP = configparser.ConfigParser()
SETUP.read(ROOT / "setup.cfg")
_FOR_CONTRIBUTORS = ("test", "lint", "docs", "benchmark")
EXTRAS = [name for name in SETUP["options.extras_require"] if name not in ("all", *_FOR_CONTRIBUTORS)]
CHECKS = ["wheel", "git", "light", *EXTRAS, "all"]
LIGHT = "packaging/envwrap-render"
META_WORLD_SCRIPTS = {
    "docs/moving/meta-world.md": "success: True",
    "docs/start/tutorial.md": "steps a second",
}
"""Each page that has one, and what it prints."""

ROLLOUT = "envwrap rollout dmc_walker_walk --obs-type pixels --action-repeat 2 --episodes 2 --seed 0 \
--record walker --video walker.mp4"
GL_LIBRARIES = r"/\S*/lib(?:E?GL|GLX|GLES|GLdispatch|OpenGL|OSMesa)[^/\s]*"


def lower_bounds(*extras: str, base: bool = True) -> dict[str, str]:
    lists = [SETUP["options"]["install_requires"]] * base + [
        SETUP["options.extras_require"][e] for e in extras
    ]
    return dict(line.split(">=") for text in lists for line in text.split())


def canonical(distribution: str) -> str:
    return re.sub(r"[-_.]+", "-", distribution).lower()


def run(*command: object, **options: Any) -> str:
    done = subprocess.run(
        list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, **options
    )
    if done.returncode:
        raise SystemExit(f"{done.stdout}\nFailed: {shlex.join(map(str, command))}")
    return done.stdout


def expect(holds: object, claim: str, evidence: object = "") -> None:
    if not holds:
        raise SystemExit(f"{evidence}\nFailed: {claim}")


@contextlib.contextmanager
def timed(title: str) -> Iterator[None]:
    """It counts only processes that were waited for, which leaves out a Ray cluster's."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    yield
    spent = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
    print(f"  {title}: {spent:.0f} CPU seconds", flush=True)


def build(folder: Path) -> Path:
    """The wheel, made from the sdist. Both must hold the committed files and no others."""
    clone, tools = folder / "clone", folder / "tools"
    run(sys.executable, "-m", "venv", tools)
    run(tools / "bin/pip", "install", "build")
    run(tools / "bin/python", "-m", "build", "--outdir", folder, clone, cwd=folder)
    [wheel], [sdist] = folder.glob("*.whl"), folder.glob("*.tar.gz")
    listed = run("git", "ls-files", cwd=clone).splitlines()
    committed = {name for name in listed if not name.startswith((".", LIGHT))}
    with tarfile.open(sdist) as archive:
        names = {member.name.partition("/")[2] for member in archive if member.isfile()}
    wrong = committed ^ {name for name in names if not re.search(r"PKG-INFO|\.egg-info/", name)}
    expect(not wrong, "the sdist holds the repository", wrong)
    with zipfile.ZipFile(wheel) as archive:
        records = {Path(name).name: name for name in archive.namelist() if ".dist-info/" in name}
        package = {name for name in committed if name.startswith("envwrap/")}
        wrong = package ^ ({*archive.namelist()} - {*records.values()})
        described = email.message_from_bytes(archive.read(records["METADATA"]))
    expect(not wrong, "the wheel holds the package", wrong)
    offered = set(described.get_all("Provides-Extra", []))
    expect(
        described["Name"] == "envwrap-rl" and offered >= {*EXTRAS, "all"}, "the metadata is whole", described
    )
    print(f"built: wheel {wheel.stat().st_size / 1e6:.2f} MB, sdist {sdist.stat().st_size / 1e6:.1f} MB")
    return wheel


class Install:
    def __init__(self, folder: Path, requirement: str, python: str, uv: str | None) -> None:
        self.folder, self.venv, self.uv = folder, folder / "venv", uv
        shutil.rmtree(self.venv, ignore_errors=True)
        run(python, "-m", "venv", *["--without-pip"] * bool(uv), self.venv)
        self._pip = [uv, "pip"] if uv else [self.venv / "bin/pip"]
        self.add(requirement)

    def pip(self, *arguments: object) -> str:
        return run(*self._pip, *arguments, cwd=self.folder, env=self.variables())

    def add(self, requirement: str) -> None:
        with timed("install"):
            self.pip("install", requirement)
        self.pip("check")
        print(f"  size: {sum(path.lstat().st_size for path in self.venv.rglob('*')) / 1e6:,.0f} MB")

    def versions(self) -> dict[str, str]:
        return dict(re.findall(r"^(\S+)==(\S+)$", self.pip("list", "--format=freeze"), re.MULTILINE))

    def variables(self) -> dict[str, str]:
        unwanted = ("PYTHON", "NUMBA_", "MUJOCO_", "DISPLAY", "WAYLAND_DISPLAY", "XDG_CACHE_HOME")
        kept = {name: value for name, value in os.environ.items() if not name.startswith(unwanted)}
        return {**kept, "VIRTUAL_ENV": str(self.venv), "PATH": f"{self.venv}/bin:{os.environ['PATH']}"}

    def use(self, command: str, mounts: str = "", **variables: object) -> str:
        """In an empty folder. No other process sees the `mounts`."""
        private = ["unshare", "--map-root-user", "--mount"] if mounts else []
        variables = {**self.variables(), **{name: str(value) for name, value in variables.items()}}
        with tempfile.TemporaryDirectory(dir=self.folder) as empty:
            return run(*private, "sh", "-ec", f"{mounts}\n{command}", cwd=empty, env=variables)

    def check_doctor(self, mounts: str = "", **variables: object) -> set[str]:
        """What it says is working, once it has passed the base."""
        report = self.use("envwrap doctor", mounts, **variables)
        return set(re.findall(r"^ok +(?:extra|native renderer on) (\w+)", report, re.MULTILINE))


def job(*names: str) -> str:
    return shlex.join(["python", "-I", str(ROOT / "benchmarks/installed_jobs.py"), *names])


def check_base(install: Install, read_only_first: bool) -> None:
    """GL is hidden throughout."""
    found = re.findall(GL_LIBRARIES, run("/sbin/ldconfig", "-p"))
    no_gl = "".join(f"mount --bind /dev/null {path}\n" for path in {os.path.realpath(path) for path in found})
    locked = no_gl + "mount --bind -o ro $VIRTUAL_ENV $VIRTUAL_ENV"
    home, no_home = tempfile.mkdtemp(dir=install.folder), install.venv / "home"
    runs = [
        ("read-only, no home", locked, no_home, "NUMBA_CACHE_DIR"),
        ("read-only, first run", locked, home, "later runs read it"),
        ("read-only, second run", locked, home, None),
    ]
    if not read_only_first:
        runs = [
            ("first run", no_gl, home, "later runs read it"),
            ("then read-only, no home", locked, no_home, None),
        ]
    for title, mounts, folder, notice in runs:
        if mounts == locked:
            install.use(job("cannot_write"), mounts, HOME=folder)
        with timed(title):
            said = install.use(f"{ROLLOUT}\n{job('read_walker')}", mounts, HOME=folder)
        expect(
            notice in said if notice else "compiling" not in said, f"{title}: the cache is as stated", said
        )
    install.use(job("without_gl", "gymnasium_id", "without_extras"), mounts, HOME=folder)
    working = install.check_doctor(mounts, HOME=folder)
    expect(not working, "doctor finds no extra and no GL", working)


def check_light(install: Install, clone: Path) -> None:
    """Add the light install to an environment that has Meta-World, and so an old MuJoCo."""
    before = install.versions()
    expect(before["mujoco"] == "3.3.0", "Meta-World pins MuJoCo 3.3.0", before)
    for source in (f"git+{clone.as_uri()}#subdirectory={LIGHT}", str(clone / LIGHT)):
        install.pip("uninstall", "envwrap-render", *["--yes"] * (not install.uv))
        install.add(source)
        changed = dict(install.versions().items() ^ before.items())
        expect(changed.keys() == {"envwrap-render", "numba", "llvmlite"}, "nothing else changes", changed)
        install.use(job("without_full_install"))
    with timed("job"):
        report = install.use("envwrap doctor")
        expect("light install" in report and "ok       fast renderer" in report, "doctor passes", report)
        # The loops run in another folder, so they import the installed envwrap.
        suites = "python -m benchmarks.suites metaworld gymnasium --rounds 1 --seconds 0.5"
        print(install.use(f"cd {shlex.quote(str(clone))}\n{suites}"), end="")
        for page, result in META_WORLD_SCRIPTS.items():
            script = install.folder / "script.py"
            marked = (clone / page).read_text().partition("`make light` runs it -->\n```python\n")[2]
            script.write_text(marked.partition("```")[0])
            said = install.use(f"envwrap run {shlex.quote(str(script))}")
            expect("envwrap's renderer" in said and result in said, f"the script of {page} runs", said)


def check_extra(install: Install, extra: str) -> None:
    cache = install.folder / "kernels"  # shared, since `check_base` has tried compiling
    # One extra may bring another's libraries: Zarr depends on the checksum that RLDS needs.
    present = set(map(canonical, install.versions()))
    usable = [name for name in EXTRAS if set(map(canonical, lower_bounds(name))) <= present]
    expect({*usable} >= ({*EXTRAS} if extra == "all" else {extra}), "the extra is installed", present)
    with timed("job"):
        install.use(job(*(usable if extra == "all" else [extra])), NUMBA_CACHE_DIR=cache)
    working = install.check_doctor(NUMBA_CACHE_DIR=cache) & {*EXTRAS}
    expect(working == {*usable}, f"doctor finds just {usable}", working)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", help=f"by default: {' '.join(CHECKS)}")
    parser.add_argument("--python", default=sys.executable, help="the interpreter to install for")
    parser.add_argument("--uv", nargs="?", const="uv", help="install with uv, which is faster than pip")
    parser.add_argument("--lower-bounds", action="store_true", help="only print them, as constraints")
    arguments = parser.parse_args()
    if unknown := set(arguments.checks) - set(CHECKS):
        parser.error(f"unknown checks: {' '.join(sorted(unknown))}")
    if arguments.lower_bounds:
        print(*(f"{name}=={least}" for name, least in lower_bounds("all").items()), sep="\n")
        return
    with tempfile.TemporaryDirectory(prefix="envwrap-installs-") as name:
        folder = Path(name)
        clone = folder / "clone"
        run("git", "clone", ROOT, clone)
        wheel = None if arguments.checks == ["light"] else build(folder)
        sources = {"wheel": str(wheel), "git": f"git+{clone.as_uri()}", "light": "metaworld==3.1.2"}
        for check in arguments.checks or CHECKS:
            print(check, flush=True)
            install = Install(folder, sources.get(check, f"{wheel}[{check}]"), arguments.python, arguments.uv)
            if check == "light":
                check_light(install, clone)
            elif check in sources:
                check_base(install, read_only_first=check == "wheel")
            else:
                check_extra(install, check)
    print("All passed.")


if __name__ == "__main__":
    main()
