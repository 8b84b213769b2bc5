"""Real releases with the compile shortcuts and with --plain-compile: their time, and whether their GPU code is equal.

It needs cuobjdump on PATH. With a GPU, the releases of the gauntlet also run their kernels, and a release that
ships tests runs them both ways. That needs pytest in the torch env.
"""

import argparse
import hashlib
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from benchmarks.bench import Bench, adopt_jobs, cpu_seconds, row, timed
from benchmarks.build_speed import ARCH, CHECK, CORES, GPUS, unpacked, warm_compilers
from benchmarks.gauntlet.releases import RELEASES
from orchestrator.payload.base import fatbin
from tests.beds.cubins import machine_code

PACKAGES = [
    "nerfacc==0.5.3",
    "torch-scatter==2.1.2",
    "torchsort==0.1.9",
    "diso==0.1.4",
    "sam2==1.1.0",
    "chamferdist==1.0.3",
    "spatial-correlation-sampler==0.5.0",
    "causal-conv1d==1.7.0",
]
# Some tests draw their inputs without a seed.
_SEEDING = "import torch\n\ndef pytest_runtest_setup():\n    torch.manual_seed(0)\n"


@dataclass(frozen=True)
class Result:
    seconds: float
    cpu_seconds: float
    ways: Counter
    kernels: Counter
    """A digest of each kernel's machine code. Their names hold the path of the build, so they are left out."""
    tests: dict[str, str]
    """How each of the release's own tests ended."""


def kernels_in(library):
    """Count the digests of a library's kernels."""
    digests = Counter()
    # cuobjdump names a cubin after its source. Sources of one name would overwrite each other's.
    for container in filter(fatbin.architectures_in, fatbin.containers(library)):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "one.fatbin").write_bytes(container)
            timed("cuobjdump", "--extract-elf", "all", "one.fatbin", cwd=folder)
            for cubin in Path(folder).glob("*.cubin"):
                digests.update(hashlib.sha256(code).digest() for _, code in machine_code(cubin))
    return digests


def installed_kernels(env):
    libraries = [
        each for each in env.glob("lib/python3*/site-packages/**/*.so") if "nvidia" not in each.parts
    ]
    return sum(map(kernels_in, libraries), Counter())


def own_tests(bench, requirement, env):
    """Run the tests in a release's source against its build in `env`, and return how each ended."""
    shipped = unpacked(bench, f"source-{env.name}", requirement) / "tests"
    if not shipped.is_dir():
        return {}
    # Apart from the source, which Python would import instead of the build.
    folder = shutil.copytree(shipped, bench.folder / f"tests-{env.name}/tests").parent
    (folder / "conftest.py").write_text(_SEEDING)
    command = [env / "bin/python", "-m", "pytest", "--junit-xml=results.xml", "tests"]
    subprocess.run(command, env=bench.variables, cwd=folder, capture_output=True)
    return {
        f"{case.get('classname')}.{case.get('name')}": case[0].tag if len(case) else "passed"
        for case in ElementTree.parse(folder / "results.xml").iter("testcase")
    }


def build(bench, requirement, *options):
    name = "-".join([requirement.partition("=")[0], *options])
    bench.start_afresh(f"home-{name}")
    env = bench.new_env(name)
    checks = [each.check for each in RELEASES if each.requirement == requirement and GPUS]
    check = [f"--check={shlex.join(['python', str(script)])}" for script in checks]
    before = cpu_seconds()
    seconds, run = bench.submit(requirement, "--arch", ARCH, *CHECK, *check, "--env", env, *options)
    ways = Counter({way: len(names) for way, names in run["ways"].items()})
    used = cpu_seconds() - before
    tests = own_tests(bench, requirement, env) if GPUS else {}
    return Result(seconds, used, ways, installed_kernels(env), tests)


def compare(bench, requirement):
    """Print one release's figures, and return whether its GPU code and its tests' results are the same both ways."""
    short, plain = build(bench, requirement), build(bench, requirement, "--plain-compile")
    is_equal = bool(short.kernels) and short.kernels == plain.kernels
    row(
        requirement,
        f"{short.seconds:.0f} s against {plain.seconds:.0f} s",
        f"CPU {short.cpu_seconds:.0f} s against {plain.cpu_seconds:.0f} s",
        f"{plain.cpu_seconds / short.cpu_seconds:.2f}x fewer",
        f"{sum((short.kernels & plain.kernels).values())} of {sum(plain.kernels.values())} kernels equal",
        ", ".join(f"{count} {way}" for way, count in short.ways.most_common()),
    )
    if plain.tests or short.tests:
        same = sum(short.tests.get(name) == outcome for name, outcome in plain.tests.items())
        outcomes = (f"{count} {outcome}" for outcome, count in Counter(short.tests.values()).most_common())
        row("  its own tests", f"{same} of {len(plain.tests)} end alike:", ", ".join(outcomes))
    return is_equal and short.tests == plain.tests


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("packages", nargs="*", default=PACKAGES, metavar="REQUIREMENT")
    parser.add_argument(
        "--torch-python", default=sys.executable, help="the Python of an env with a CUDA torch"
    )
    options = parser.parse_args()
    adopt_jobs()
    print(f"{CORES} cores, {GPUS[0].name if GPUS else 'no GPU, so no GPU check'}, sm_{ARCH}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(folder, options.torch_python)
        bench.warm_up()
        warm_compilers(bench)
        equal = [compare(bench, requirement) for requirement in options.packages]
    return 0 if all(equal) else 1


if __name__ == "__main__":
    sys.exit(main())
