"""Nothing but the install step changes an env, and it does so for the newest request."""

import pytest

from tests.beds.researcher import NO_GPU, contents, site_packages
from tests.faults.lab import verdict

HARM = {
    "Python": "import shutil, victim; shutil.rmtree(victim.__path__[0])",
    "a shell": "import victim; subprocess.run(['rm', '-r', victim.__path__[0]], check=True)",
    "pip as a library": "import pip._internal.cli.main as p; assert not p.main(['uninstall', '-y', 'victim'])",
}


@pytest.mark.parametrize("how", HARM)
def test_a_build_cannot_write_to_the_env(lab, how):
    site = site_packages(lab.env)
    lab.write(site / "victim/__init__.py", "")
    lab.write(site / "victim-1.dist-info/METADATA", "Name: victim\nVersion: 1\n")
    lab.write(site / "victim-1.dist-info/RECORD", "victim/__init__.py,,\n")
    before = contents(lab.env)
    lab.half_way(HARM[how])
    assert lab.submit(status=1)["state"] == "failed"
    assert contents(lab.env) == before


def test_an_older_run_that_ends_last_is_superseded(local_lab):
    lab = local_lab
    older = lab.paused()
    lab.half_way("")
    lab.origin.release(2)
    try:
        assert lab.submit()["state"] == "installed"
    finally:
        lab.origin.release(1)
    lab.go_on()
    assert verdict(lab.json("status", older["run"], "--wait", status=1)) == ("cancelled", "superseded")
    assert lab.edition() == 2


def test_two_forced_runs_of_one_package_both_end_truthfully(local_lab):
    lab = local_lab
    runs = [lab.paused(), lab.submit("--detach")]
    lab.await_pause(times=2)
    lab.go_on()
    older, newer = (lab.json("status", run["run"], "--wait", status=None) for run in runs)
    assert verdict(older) in (("installed", None), ("cancelled", "superseded"))
    assert verdict(newer) == ("installed", None) and lab.edition() == 1
    assert newer["run"] in next(site_packages(lab.env).glob("*/hpcbuild.json")).read_text()


def test_a_pth_file_that_prints_does_no_harm(user):
    noisy = "import atexit; print('starting', end=''); atexit.register(print, 'leaving')\n"
    user.write(site_packages(user.env) / "noisy.pth", noisy)
    assert user.json("submit", user.repository().url, *NO_GPU)["state"] == "installed"


def test_explaining_a_run_changes_none_of_its_files(local_lab):
    lab = local_lab
    run = lab.paused(then="raise SystemExit('no')")
    lab.go_on()
    lab.ending(run)
    lab.edit_record(run, outcome=None)
    before = contents(lab.run_folder(run))
    assert lab.json("explain", run["run"])["cause"] != "none"
    assert contents(lab.run_folder(run)) == before
