"""Run many seeds, and count their outcomes: `python -m tests.staleness --seeds 500 --log FILE`."""

import argparse
import collections
import itertools
import shutil
import sys
from pathlib import Path

from tests.beds.machine import public_folder
from tests.beds.researcher import Researcher
from tests.staleness.chains import CHAIN_LENGTH, run_seeds

_MEANINGS = {
    "stale": "stale",
    "failed": "failed to build",
    "rebuilt": "built, with a new result",
    "reused": "served from the store",
    "needless": "built needlessly",
    "escaped": "built again because a process escaped the watcher",
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=500, help="how many to run")
    parser.add_argument("--first", type=int, default=0, help="the number of the first")
    parser.add_argument(
        "--log", type=Path, help="gets a line for each seed; those that it has are not run again"
    )
    options = parser.parse_args()

    verdicts = {}
    if options.log and options.log.exists():
        for line in options.log.read_text().splitlines():
            seed, verdict, *_ = line.split("\t")
            verdicts[int(seed)] = verdict
    wanted = range(options.first, options.first + options.seeds)
    while left := [seed for seed in wanted if seed not in verdicts]:
        chain = range(left[0], (left[0] // CHAIN_LENGTH + 1) * CHAIN_LENGTH)
        for seed, verdict, *details in _rows(list(itertools.takewhile(left.__contains__, chain))):
            verdicts[seed] = verdict
            line = "\t".join([str(seed), verdict, *details])
            print(line, flush=True)
            if options.log:
                with open(options.log, "a") as log:
                    print(line, file=log)

    counts = collections.Counter(verdicts[seed] for seed in wanted)
    for verdict, meaning in _MEANINGS.items():
        print(f"{counts[verdict]:5} {meaning}")
    return 1 if counts["stale"] or counts["failed"] else 0


def _rows(seeds):
    """Yield a row of the log for each seed, up to the first that fails."""
    folder, current = public_folder(), seeds[0]
    try:
        for outcome in run_seeds(Researcher(folder), seeds):
            yield outcome.seed, outcome.verdict, "+".join(outcome.parts), outcome.change, outcome.detail
            current = outcome.seed + 1
    except AssertionError as error:
        yield current, "failed", " ".join(str(error).split())[-1500:]
    finally:
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    sys.exit(main())
