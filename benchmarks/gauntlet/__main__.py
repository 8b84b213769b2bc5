"""Build real releases unedited on this machine, and run a kernel of each on its GPU.

Run it again to resume: what passed is skipped, a job that is still going is waited for, and a failure is
tried again. The exit status is 0 once every chosen release has passed.
"""

import argparse
import os
import signal
import sys
import textwrap
import threading
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from pathlib import Path

from benchmarks.bench import PROJECT, Bench
from benchmarks.gauntlet.building import Build, FirstFiles
from benchmarks.gauntlet.releases import LARGE_RELEASES, RELEASES
from benchmarks.gauntlet.results import Results

CORES = len(os.sched_getaffinity(0))


def parse_arguments():
    """Return the options, and the releases that they choose."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gauntlet", description=__doc__)
    add = parser.add_argument
    add("packages", nargs="*", help="default: all")
    add("--torch-python", default=sys.executable, help="the Python of an env with a CUDA torch")
    add("--folder", type=Path, default=PROJECT / ".gauntlet", help="for results, logs, envs and the store")
    add("--time-limit", type=int, metavar="SECONDS", help="then start nothing more, and leave jobs running")
    add("--compiles", type=int, default=2 * CORES, help="files to compile at once; default: two a core")
    add("--first-files", type=int, metavar="SM", help="only start the large releases, for a GPU such as 90")
    add("--no-fetch", action="store_true", help="download no toolkit or GCC")
    options = parser.parse_args()
    known = {release.name: release for release in (LARGE_RELEASES if options.first_files else RELEASES)}
    names = dict.fromkeys(name.lower().replace("_", "-") for name in options.packages or known)
    if unknown := [name for name in names if name not in known]:
        parser.error(f"unknown: {', '.join(unknown)}. Choose from: {', '.join(known)}")
    return options, [known[name] for name in names]


def compiles_of(build):
    """Return how many compilers a build runs at once. Local jobs do not know of each other."""
    return min(build.release.files, CORES)


def run_all(builds, most_compiles, stop):
    """Run the builds in order, as many at once as fit, and print each result as it comes."""
    waiting, running = list(builds), {}
    with ThreadPoolExecutor(max(len(builds), 1)) as pool:
        while running or (waiting and not stop.is_set()):
            while waiting and not stop.is_set():
                if running and sum(map(compiles_of, [*running.values(), waiting[0]])) > most_compiles:
                    break
                build = waiting.pop(0)
                running[pool.submit(build.run)] = build
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                show(running.pop(future).release, future.result())


def show(release, attempt):
    minutes, seconds = divmod(attempt.seconds, 60)
    print(f"{attempt.state:<11}{release.requirement:<38}{minutes:>3}:{seconds:02}  {attempt.cause}".rstrip())
    if attempt.detail:
        print(textwrap.indent(attempt.detail, "    "))
    sys.stdout.flush()


def summarize(releases, results):
    """Print the totals, and return whether every release has passed."""
    others = [release for release in releases if results.state(release) != "passed"]
    at_first_try = sum(map(results.passed_at_first_try, releases))
    print(f"\n{len(releases) - len(others)} of {len(releases)} passed, {at_first_try} at the first try")
    for release in others:
        tries = results.tries(release)
        print(
            f"{results.state(release):<11}{release.requirement}  {tries[-1].cause if tries else ''}".rstrip()
        )
    return not others


def main():
    options, releases = parse_arguments()
    folder = options.folder.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    bench, results = Bench(folder, options.torch_python), Results(folder / "results.json")

    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGALRM):
        signal.signal(number, lambda *_: stop.set())
    signal.alarm(options.time_limit or 0)

    due = [release for release in releases if results.state(release) != "passed"]
    # Jobs that are running already come first, since they hold their share of the machine.
    due.sort(key=lambda release: (results.state(release) != "unfinished", -release.files))
    shared = (bench, results, ["--no-fetch"] if options.no_fetch else [], stop)
    if options.first_files:
        builds = [FirstFiles(release, *shared, options.first_files) for release in due]
    else:
        builds = [Build(release, *shared) for release in due]
    run_all(builds, options.compiles, stop)
    return 0 if summarize(releases, results) else 1


if __name__ == "__main__":
    sys.exit(main())
