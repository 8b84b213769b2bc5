"""The commands against the minicluster's crontab and scrontab, as its unprivileged user."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.beds.machine import exclusively

# CRLF, a real backslash and r, invalid UTF-8, a spare option and no final newline.
THEIRS = b"# caf\xe9 \xff\r\nA=\"b c\"\n\n#SCRON -t 7\n0 0 1 1 * printf '\\r'  \n#SCRON -t 9\n# last"
SITE = """
queues: {cpu: {partition: cpu}}
accounts: {cpu: test-cpu}
scheduling: {options: [--partition=cpu], time: 10m, timezone: UTC}
"""


class User:
    def __init__(self, cluster, folder):
        self.cluster, self.folder = cluster, folder
        self.state = folder / "it's 100% `A`"

    def run(self, *words, stdin=b""):
        command = self.cluster.command(*words, env={"HPCBUILD_HOME": self.state})
        return subprocess.run(command, input=stdin, capture_output=True)

    def attempt(self, *words):
        return self.run(self.cluster.hpcbuild, "schedule", *words)

    def schedule(self, *words):
        done = self.attempt(*words, "--json")
        assert done.returncode == 0, done.stderr.decode()
        return json.loads(done.stdout)

    def add(self, *words):
        return self.schedule("add", "--site", self.folder / "mini.yaml", "--when", "7 3 1 jan *", *words)

    def listed(self):
        (report,) = self.schedule("list")["schedules"]
        return report

    def table(self, method):
        # Debian's `crontab -l` hides carriage returns.
        words = ("env", "VISUAL=cat", "crontab", "-e") if method == "crontab" else ("scrontab", "-l")
        return self.run(*words).stdout

    def job(self, fields):
        return self.run("squeue", "-h", "-n", "hpcbuild-schedule-sync", "-o", fields).stdout.decode().split()


@pytest.fixture
def user(cluster, scratch):
    (scratch / "mini.yaml").write_text(SITE)
    user = User(cluster, cluster.give(scratch))
    with exclusively("cron-tables"):
        saved = {
            name: user.table(name) for name in ("crontab", "scrontab") if not user.run(name, "-l").returncode
        }
        try:
            for name in ("crontab", "scrontab"):
                assert user.run(name, "-", stdin=THEIRS).returncode == 0
            yield user
        finally:
            for name in ("crontab", "scrontab"):
                user.run(name, "-" if name in saved else "-r", stdin=saved.get(name, b""))


def test_crontab_entries_come_and_go_and_leave_every_other_byte(user):
    with ThreadPoolExecutor() as pool:
        added = list(pool.map(lambda name: user.add("--method", "crontab", "--name", name), "abc"))

    table = user.table("crontab")
    assert table.endswith(THEIRS) and all(each["entry"].encode() in table for each in added)
    assert THEIRS in [backup.read_bytes() for backup in (user.state / "table-backups").iterdir()]

    user.schedule("remove", "b")
    assert user.table("crontab") == table.replace(added[1]["entry"].encode(), b"")

    user.run("crontab", "-", stdin=added[0]["entry"].encode())
    listing = user.attempt("list").stdout.decode()
    assert "a, in your crontab on login1\nstate    active\n" in listing and "-01-01 03:07 UTC" in listing
    assert "c, in your crontab on login1\nstate    missing" in listing


def test_a_scrontab_entry_that_slurm_disabled_is_reported_and_enabled_again(user):
    added = user.add()
    job, *settings = user.job("%i %a %P %l %S")
    assert (added["method"], added["holder"]) == ("scrontab", "mini")
    assert settings == ["test-cpu", "cpu", "10:00", added["next_run"][:19]]

    user.run("scancel", job)
    assert user.listed()["detail"].startswith("Slurm disabled")
    assert user.add("--account", "test-gpu")["replaced"]
    assert (user.listed()["state"], user.job("%a")) == ("active", ["test-gpu"])

    user.schedule("remove")
    # Slurm itself ends the last line when it lists a table with a disabled entry.
    assert (user.table("scrontab"), user.job("%i")) == (THEIRS + b"\n", [])


def test_a_refused_entry_changes_nothing_and_a_new_method_moves_the_entry(user):
    user.add("--method", "scrontab")
    before = user.table("scrontab"), (user.state / "schedules/sync/run.sh").read_bytes()

    refused = user.attempt("add", "--site", user.folder / "mini.yaml", "--account", "nope", "--mail", "a@b")
    assert refused.returncode == 1 and b"Invalid account" in refused.stderr
    assert "#SCRON" not in user.add("--method", "crontab", "--dry-run")["entry"]
    assert (user.table("scrontab"), (user.state / "schedules/sync/run.sh").read_bytes()) == before
    assert user.table("crontab") == THEIRS

    moved = user.add("--method", "crontab")
    assert (user.table("scrontab"), user.table("crontab")) == (THEIRS, moved["entry"].encode() + THEIRS)
