"""How long `submit -r FILE --dry-run` takes, and how much memory, beside `pip install --dry-run -r FILE`.

It also sets the replay of a lock beside resolving the same packages.
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
import time
import venv
from typing import NamedTuple

from benchmarks.bench import PROJECT, Bench, row
from tests.faults.envs import wheel
from tests.papers.lookalikes import extension, write

RELEASES = """
absl-py addict appdirs attrs cachetools chardet click cloudpickle colorama configargparse cycler decorator dill
easydict einops fire ftfy future gin-config humanize imageio jaxtyping joblib loguru lxml markdown more-itertools
msgpack natsort packaging pillow platformdirs plyfile protobuf psutil pygments pyparsing python-dateutil pytz pyyaml
regex requests rich safetensors tabulate termcolor toml tqdm trimesh yacs
""".split()


class Figures(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    """The peak of the largest process."""

    def __str__(self):
        return f"{self.seconds:.1f} s, {self.cpu_seconds:.1f} CPU-s, {self.megabytes:.0f} MB"


def measured(command, variables):
    with tempfile.TemporaryFile("w+") as log:
        begun = time.perf_counter()
        child = subprocess.Popen(list(map(str, command)), env=variables, cwd=PROJECT, stdout=log, stderr=log)
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            log.seek(0)
            sys.exit(f"{command} failed:\n{log.read()[-3000:]}")
    return Figures(time.perf_counter() - begun, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def generated(folder, count):
    """Return the lines for `count` releases on an index in `folder`. Each needs an earlier one, and has 3 versions."""
    for number in range(count):
        page = folder / f"package{number}"
        page.mkdir(parents=True)
        requires = [f"package{number // 2}>=1"] if number else []
        paths = [wheel(page, page.name, version, {f"{page.name}.py": ""}, requires) for version in (1, 2, 3)]
        (page / "index.html").write_text("".join(f'<a href="{each.name}">{each.name}</a>' for each in paths))
    return [f"--index-url {folder.as_uri()}", *(f"package{number}>=2" for number in range(count))]


def with_extensions(folder):
    return [*RELEASES[2:], *(str(write(folder / name, extension(name))) for name in ("first", "second"))]


def compare(bench, env, case, lines, rounds):
    """Print and return the medians. The two take turns, and each round starts with empty caches."""
    file = bench.folder / "requirements.txt"
    file.write_text("\n".join(lines))
    ours = [sys.executable, "-m", "orchestrator", "submit", "-r", file, "--dry-run", "--env", env]
    pips = [env / "bin/python", "-m", "pip", "install", "--dry-run", "--no-build-isolation", "-r", file]
    results = []
    for number in range(rounds):
        bench.start_afresh(f"{case.replace(' ', '-')}-{number}")
        variables = {**bench.variables, "PIP_NO_CACHE_DIR": "1", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
        results.append(
            (measured([*ours, "--arch", "86", "--no-gpu-check"], variables), measured(pips, variables))
        )
    plan, pip = (sorted(figures)[rounds // 2] for figures in zip(*results))
    row(case, f"hpcbuild {plan}", f"pip {pip}", f"{plan.seconds / pip.seconds:.2f}x")
    return plan


def replay(bench, case, lines, rounds):
    """Print the medians of resolving `lines` and of replaying their lock, as plans and as whole installs."""
    name = case.replace(" ", "-")
    requirements, lock = bench.folder / f"{name}.txt", bench.folder / f"pylock.{name}.toml"
    requirements.write_text("\n".join(lines))
    # Without torch, so that the lock holds the lines and nothing else.
    program = [sys.executable, "-m", "orchestrator"]
    envs = (bench.folder / f"{name}-{number}" for number in itertools.count())

    def submit(file, *options):
        env = next(envs)
        venv.create(env, with_pip=True, symlinks=True)
        bench.start_afresh(f"{env.name}-home")
        variables = {**bench.variables, "PIP_NO_CACHE_DIR": "1"}
        return env, measured([*program, "submit", "-r", file, "--env", env, *options], variables)

    measured([*program, "lock", "-o", lock, "--env", submit(requirements)[0]], bench.variables)
    for step, options in {"plan": ["--dry-run"], "install": []}.items():
        results = [[submit(file, *options)[1] for file in (lock, requirements)] for _ in range(rounds)]
        replayed, resolved = (sorted(figures)[rounds // 2] for figures in zip(*results))
        ratio = f"{replayed.seconds / resolved.seconds:.2f}x"
        row(f"{step} {case}", f"replay {replayed}", f"resolve {resolved}", ratio)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--torch-python", default=sys.executable, help="the Python of an env with a CUDA torch"
    )
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only-replay", action="store_true", help="measure only a lock's replay")
    options = parser.parse_args()
    print(f"{len(os.sched_getaffinity(0))} cores, load {os.getloadavg()[0]:.1f}; median of {options.rounds}")
    with tempfile.TemporaryDirectory() as temporary:
        bench = Bench(temporary, options.torch_python)
        bench.warm_up()
        replay(bench, "50 real releases from a lock", RELEASES, options.rounds)
        if options.only_replay:
            return
        folder, env = bench.folder, bench.new_env("env")
        cases = {
            "plan 50 real releases": RELEASES,
            "plan 48 real releases and 2 torch extensions": with_extensions(folder),
            "plan 50 generated releases": generated(folder / "index-50", 50),
            "plan 500 generated releases": generated(folder / "index-500", 500),
        }
        *_, few, many = (compare(bench, env, case, lines, options.rounds) for case, lines in cases.items())
    times = [
        f"{large / small:.1f}x the {name}" for name, small, large in zip(("time", "CPU", "memory"), few, many)
    ]
    row("500 beside 50", *times)


if __name__ == "__main__":
    main()
