"""Programs written against the release keep working, and what users stored with it opens whole.

These tests use the command line alone, so they hold however the code behind it is arranged.
"""

import json
import shutil
from pathlib import Path

import pytest

from tests.beds.machine import sh, unavailable
from tests.beds.researcher import NO_GPU, Repository
from tests.released import saved
from tests.released.saved import RELEASES, UNFINISHED, Release, User

JOB_TEMPLATES = ("job.sbatch.j2", "compile.sh.j2", "source.sh.j2", "setup.sh.j2", "shell.sh.j2")
# Worked out anew on each call, from the clock, the present code or this machine.
NOT_STORED = ("run_time", "used", "next_run", "origin")


class Origin(Repository):
    """The saved repository, once it is laid out."""

    def __init__(self, user):
        self.folder = user.folder / "tinykernel"
        self.url = f"git+{self.folder.as_uri()}"


@pytest.fixture(params=RELEASES)
def release(request):
    return Release(request.param)


@pytest.fixture
def user(scratch, release):
    """Somebody with no files yet."""
    person = User(scratch, release)
    person.site("network: {fetch_toolchains: no}\n")
    return person


@pytest.fixture
def old(user):
    """Somebody with the release's files, in which every run has ended."""
    saved.lay_out(user)
    return user


@pytest.fixture
def recorded_toolchain(release):
    """For tests that load a saved wheel, run a saved job, or expect a saved build to be up to date."""
    recorded = release.read("facts.json")["toolchain"]
    if saved.toolchain() != recorded:
        unavailable(f"the saved builds need {recorded}, and this machine has {saved.toolchain()}")


def finished_runs(release):
    return {run for name, run in release.runs.items() if name not in UNFINISHED}


def answer(user, label):
    """Return the exit status and document that the release gave, with this user's paths."""
    released = json.loads(user.with_places((user.release.folder / "answers.json").read_text()))[label]
    # The manual never showed these keys, which were for runs of one package.
    for document in [released["document"], *released["document"].get("runs", [])]:
        if "run" in document:
            document.pop("package", None)
            document.pop("source", None)
        if "also_removed" in document:
            document["removed"] = [document.pop("package"), *document.pop("also_removed")]
    return released


def ask(user, label, *words, **options):
    """Run a command with --json. It must exit as the release did, and give at least its keys and types."""
    released = answer(user, label)
    document = user.json(*words, status=released["status"], **options)
    assert lost_types(released["document"], document) == []
    return document


def lost_types(then, now, place="$"):
    """Return the places where a key is gone or has another type. A null says nothing about a type."""
    if then is None:
        return []
    if type(now) is not type(then) and {type(now), type(then)} != {int, float}:
        return [f"{place} was {then!r} and is {now!r}"]
    lost = []
    # `ways` has a key for each way that this run's files took.
    if isinstance(then, dict) and not place.endswith(".ways"):
        for key, value in then.items():
            lost += (
                lost_types(value, now[key], f"{place}.{key}") if key in now else [f"{place}.{key} is gone"]
            )
    if isinstance(then, list) and then:
        for item in now:
            lost += min((lost_types(model, item, f"{place}[]") for model in then), key=len)
    return lost


def lost_values(then, now, place="$"):
    """Return the places where a stored value is gone or has changed. Mappings may have gained keys."""
    lost = []
    if isinstance(then, dict) and isinstance(now, dict):
        for key in then.keys() - NOT_STORED:
            lost += lost_values(then[key], now.get(key, "<gone>"), f"{place}.{key}")
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        for index, pair in enumerate(zip(then, now)):
            lost += lost_values(*pair, f"{place}[{index}]")
    elif then != now:
        lost.append(f"{place} was {then!r} and is {now!r}")
    return lost


def ask_for_the_same(user, label, *words, **options):
    """As `ask`, and the values must be the release's too."""
    document = ask(user, label, *words, **options)
    assert lost_values(answer(user, label)["document"], document) == []
    return document


def override(user, names):
    """Put the release's templates in the config folder."""
    for name in names:
        text = (user.release.shipped / "templates" / name).read_text()
        user.write(f"hpcbuild/config/templates/{name}", text)


def test_the_comparisons_notice_losses_and_allow_additions():
    then = {"jobs": ["1"], "files": {"done": 2}, "cached": False, "cause": None}
    more = {**then, "files": {"done": 2, "more": 1}, "more": 1}
    assert lost_types(then, more) == lost_values(then, more) == []
    assert len(lost_types(then, {"jobs": [1], "files": {}, "cached": 0})) == 4
    assert len(lost_values(then, {**then, "jobs": [], "files": {"done": 3}})) == 2


def test_every_command_and_flag_still_exists(user, release):
    for command, then in release.read("commands.json").items():
        now = user.help(command)
        assert then["flags"].items() <= now["flags"].items(), f"hpcbuild {command}"


def test_finished_runs_are_listed_and_shown_as_they_were(old, release):
    listed = ask(old, "status", "status", "--all")
    then = [run for run in answer(old, "status")["document"]["runs"] if run["run"] in finished_runs(release)]
    assert {run["state"] for run in then} == {"installed", "failed", "cancelled"}
    assert (lost_values(then, listed["runs"]), listed["damaged"]) == ([], [])
    for name in ("second", "hit", "cancelled"):
        ask_for_the_same(old, f"status {name}", "status", release.runs[name])
    ask_for_the_same(old, "status --wait failed", "status", release.runs["failed"], "--wait")
    table = old.run("status").stdout
    assert all(run in table for run in finished_runs(release))
    assert "no-such-run" in ask(old, "error", "status", "no-such-run")["error"]


def test_logs_explain_and_cancel_work_on_finished_runs(old, release):
    assert "undeclared_name" in old.run("logs", release.runs["failed"][:6]).stdout
    ask_for_the_same(old, "logs", "logs", release.runs["second"])
    assert ask_for_the_same(old, "explain", "explain", release.runs["failed"])["evidence"]
    ask_for_the_same(old, "cancel", "cancel", release.runs["cancelled"])
    assert old.json("cancel", release.runs["second"])["state"] == "installed"
    assert old.installed_files() == release.edition(2)


def test_a_run_whose_job_has_ended_gets_its_outcome(user, release):
    saved.lay_out(user, ["unrecorded"])
    assert (
        ask_for_the_same(user, "status unrecorded", "status", release.runs["unrecorded"])["state"]
        == "installed"
    )


@pytest.mark.usefixtures("recorded_toolchain")
def test_a_run_that_waits_for_the_login_node_is_installed_and_can_be_rolled_back(user, release):
    saved.lay_out(user, ["waiting"])
    assert user.installed_files("waiting") == {}
    assert ask_for_the_same(user, "status waiting", "status", release.runs["waiting"])["state"] == "installed"
    assert user.edition(user.folder / "waiting") == 6
    user.run("rollback", "--env", user.folder / "waiting")
    assert user.installed_files("waiting") == {}


def test_a_run_that_waits_for_the_login_node_can_be_cancelled(user, release):
    saved.lay_out(user, ["waiting"])
    assert user.json("cancel", release.runs["waiting"])["state"] == "cancelled"
    assert user.json("status", release.runs["waiting"])["state"] == "cancelled"
    assert user.installed_files("waiting") == {}


@pytest.mark.usefixtures("recorded_toolchain")
def test_a_run_that_ran_out_of_memory_gets_its_retry(user, release):
    """Its package builds only with one compile at a time."""
    saved.lay_out(user, ["retrying"])
    log = user.home / "runs" / release.runs["retrying"] / "build.log"
    assert ask(user, "explain", "explain", log)["cause"] == "out-of-memory"
    if (
        release.commit == "5c3a19f"
    ):  # Its own payload runs the retry, and takes no limit from a later release.
        failed = user.json("status", release.runs["retrying"], "--wait", status=1)
        assert failed["cause"] == "out-of-memory" and user.installed_files("retrying") == {}
        return
    done = ask(user, "status --wait", "status", release.runs["retrying"], "--wait")
    assert (done["run"], done["state"]) == (release.runs["retrying"], "installed")
    assert user.edition(user.folder / "retrying") == 7
    assert "Killed signal" in user.run("logs", release.runs["retrying"]).stdout


def test_the_store_is_listed_and_pruning_keeps_what_envs_and_runs_need(user):
    saved.lay_out(user, UNFINISHED)
    folders = {entry["folder"] for entry in ask_for_the_same(user, "store list", "store", "list")["entries"]}
    unneeded = answer(user, "store prune")["document"]["removed"]
    assert len(unneeded) == 1 and len(folders) == 5
    assert set(unneeded) <= set(ask(user, "store prune", "store", "prune", "--max-size", "0")["removed"])
    assert {folder for folder in folders if Path(folder).exists()} == folders - set(unneeded)


def test_rollback_goes_back_through_the_backups_exactly(old, release):
    assert old.installed_files() == release.edition(2)
    assert ask_for_the_same(old, "rollback", "rollback")["removed"] == ["tinykernel", "tinyhelper"]
    assert old.installed_files() == release.edition(1)
    old.run("rollback", "tinykernel")
    assert old.installed_files() == {}
    old.run("rollback", status=1)


@pytest.mark.usefixtures("recorded_toolchain")
def test_sync_rebuilds_for_a_new_commit_and_rollback_returns_through_the_old_backups(old, release):
    Origin(old).release(8)
    events = ask(old, "sync", "sync")["events"]
    assert [event["kind"] for event in events] == ["started", "installed"] and old.edition() == 8
    for edition in (2, 1):
        old.run("rollback")
        assert old.installed_files() == release.edition(edition) and old.edition() == edition


@pytest.mark.usefixtures("recorded_toolchain")
def test_sync_is_silent_about_what_is_up_to_date_was_rolled_back_or_has_failed(old, release):
    for words in (["sync"], ["sync", "lab.yaml"]):
        idle = old.run(*words)
        assert (idle.stdout, idle.stderr) == ("", "")
    assert {run.name for run in old.home.glob("runs/[!.]*")} == finished_runs(release)
    held = ask(old, "sync --dry-run", "sync", "--dry-run")["events"]
    assert sorted(event["subject"].rpartition("/")[2] for event in held) == ["broken", "env"]
    assert all(event["kind"] == "outdated" and "--force" in event["detail"] for event in held)


def test_the_manifest_follows_its_branch(old):
    origin = Origin(old)
    origin.git("switch", "stable")
    commit = origin.release(8)
    (event,) = ask(old, "sync --dry-run", "sync", "lab.yaml", "--dry-run")["events"]
    assert (event["kind"], event["subject"]) == ("outdated", f"tinykernel in {old.folder}/lab")
    assert commit[:7] in event["detail"]


@pytest.mark.usefixtures("recorded_toolchain")
def test_a_schedule_runs_is_listed_and_can_be_replaced_and_removed(old):
    (then,) = answer(old, "schedule list")["document"]["schedules"]
    assert old.shell("sh", old.home / "schedules/lab/run.sh").returncode == 0
    (now,) = ask(old, "schedule list", "schedule", "list")["schedules"]
    assert lost_values({**then, "last": {"status": 0}}, now) == [] and now["last"] != then["last"]

    override(old, ["crontab-entry.j2", "scheduled-sync.sh.j2"])
    assert ask(old, "schedule add", "schedule", "add", "--name", "lab", "--when", "5 4 * * *")["replaced"]
    table = old.folder / "crontab.txt"
    assert "5 4 * * *" in table.read_text() and "17 3 * * *" not in table.read_text()
    ask(old, "schedule remove", "schedule", "remove", "lab")
    assert "hpcbuild" not in table.read_text()


def test_the_bundle_builds_and_brings_its_dependency(user, release):
    done = ask(
        user, "submit", "submit", shutil.copy(release.folder / "tinykernel.bundle", user.folder), *NO_GPU
    )
    assert (done["state"], user.edition()) == ("installed", 3)
    assert user.python("import tinyhelper; print(tinyhelper.__file__)").startswith(str(user.env))


with_projects = pytest.mark.parametrize("release", RELEASES[1:], indirect=True)


@with_projects
def test_a_project_that_was_set_up_is_shown_and_rolled_back_whole(user):
    saved.lay_out(user, projects=True)
    then = answer(user, "setup")["document"]
    shown = user.json("status", then["run"])
    assert (shown["state"], lost_values(then["packages"], shown["packages"])) == ("installed", [])
    env = user.folder / "project"
    assert user.python("import ops, tinyhelper; print(ops.VALUE)", env) == "1"
    user.run("rollback", "--env", env)
    assert user.installed_files("project") == {}


@with_projects
def test_an_editable_install_follows_its_checkout_and_can_be_replaced_and_rolled_back(user):
    saved.lay_out(user, projects=True)
    env = user.folder / "editable"
    user.run("submit", "./work", "--env", env, *NO_GPU)
    user.write("work/work.py", "VALUE = 2\n")
    assert user.python("import work; print(work.VALUE)", env) == "1"
    user.run("rollback", "--env", env)
    assert user.python("import work; print(work.VALUE)", env) == "2"


@with_projects
def test_a_projects_bundle_sets_it_up_with_no_origin_and_no_index(user, release):
    shutil.copytree(release.folder / "projects/paper", user.folder / "paper")
    bundle = shutil.copy(release.folder / "paper.bundle", user.folder)
    assert ask(user, "setup", "setup", "paper", "--source", bundle, *NO_GPU)["state"] == "installed"
    assert user.edition() == 1 and user.python("import ops, tinyhelper; print(ops.VALUE)") == "1"


@with_projects
def test_every_fix_loads(user, release):
    """A fix that cannot be read is bad input."""
    shutil.copytree(release.shipped / "fixes", user.home / "config/fixes")
    assert user.json("submit", user.repository().url, *NO_GPU, "--dry-run")["state"] == "planned"


def test_every_site_file_means_what_it_did(user, release):
    user.variables["HPCBUILD_PATH"] = str(release.shipped)
    files = sorted(release.shipped.glob("site-configs/*.yaml"))
    assert set(map(str, files)) <= {site["file"] for site in ask(user, "site list", "site", "list")["sites"]}
    ask_for_the_same(user, "site check", "site", "check", release.shipped / "site-configs/delta.yaml")
    for file in files:
        ask_for_the_same(user, f"site show {file.stem}", "site", "show", file.stem)


def test_every_recipe_loads(user, release):
    """A recipe that cannot be read is bad input. These get as far as preflight, which may miss torch."""
    origin = user.repository()
    for recipe in sorted(release.shipped.glob("recipes/*.yaml")):
        done = user.run("doctor", origin.url, "--recipe", recipe, *NO_GPU, "--json", status=None)
        assert done.returncode in (0, 1) and "findings" in json.loads(done.stdout), done.stdout


def test_doctor_refusals_detaching_and_bundle_answer_as_they_did(user):
    origin = user.repository()
    assert ask(user, "doctor", "doctor", origin.url, *NO_GPU)["versions"]
    refusal = ask(user, "submit refused", "submit", origin.url, "--arch", "35")
    assert (refusal["run"], refusal["state"]) == (None, "failed") and refusal["findings"]
    origin.edit("setup.py", "archs = ", '__import__("time").sleep(60); archs = ')
    started = ask(user, "submit --detach", "submit", origin.url, *NO_GPU, "--detach")
    assert ask(user, "cancel", "cancel", started["run"])["state"] == "cancelled"
    for tool in saved.BUILD_TOOLS:
        saved.write_wheel(user.folder / "wheels", tool, "25.0" if tool == "pip" else "65.0")
    assert (user.folder / ask(user, "bundle", "bundle", origin.url, "-o", "new.bundle")["bundle"]).is_file()


@pytest.mark.parametrize("name", JOB_TEMPLATES)
def test_a_copy_of_the_releases_job_template_is_refused_with_the_way_out(user, name):
    override(user, [name])
    refusal = user.json("submit", user.repository().url, *NO_GPU, status=2)
    assert f"config/templates/{name}" in refusal["error"] and "earlier release" in refusal["error"]
    assert Path(refusal["fix"].rpartition(" ")[2]).is_file() and not list(user.home.glob("runs/*"))


def test_a_dry_run_of_the_releases_recipe_answers_as_it_did(user, release):
    text = "extends: {}\ndistribution: null\nsource: null\nneeds_torch: no\nlibraries: null\n"
    text += "cmake: {{libraries: null}}\n"
    recipe = user.write("like-tcnn.yaml", text.format(release.shipped / "recipes/tiny-cuda-nn.yaml"))
    request = [user.repository().url, "--recipe", recipe, "--arch", "80", *NO_GPU]
    script = "\n".join(ask(user, "submit --dry-run", "submit", *request, "--dry-run")["scripts"].values())
    sh("bash", "-n", input=script)
    assert all(f"build_{part}()" in script for part in ("sm_80", "sm_86", "cmake"))
    assert "-DCMAKE_POLICY_VERSION_MINIMUM=3.5" in script
