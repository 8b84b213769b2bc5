"""How long a split run holds a GPU, beside the check's own time. Needs root, for the minicluster."""

import json
import shutil
from datetime import datetime

from benchmarks.bench import row
from tests.beds.cluster import Cluster
from tests.beds.machine import public_folder
from tests.beds.researcher import Researcher


def main():
    cluster, folder = Cluster(), public_folder()
    researcher = Researcher(folder, cluster)
    researcher.use_fake_gpus()
    researcher.write("check.py", "import time, tinykernel\ntime.sleep(5)\n")
    recipe = researcher.write("tinykernel.yaml", "check: check.py\n")
    run = researcher.json("submit", researcher.repository().url, "--recipe", recipe, "--placement", "split")
    checks = json.loads((researcher.run_folder(run) / "installed.json").read_text())["checks"]
    for job, check in zip(run["jobs"][1:], sorted(checks, key=lambda check: check["arch"])):
        times = cluster.as_admin("squeue", "-h", "-t", "all", "-j", job, "-o", "%S %e")
        start, end = map(datetime.fromisoformat, times.split())
        row(
            f"GPU job on {check['gpu']}, and its check", f"{(end - start).seconds} s", f"{check['seconds']} s"
        )
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
