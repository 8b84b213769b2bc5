"""Packages like opencv-python and opencv-python-headless, which write the same files."""

import shlex

import pytest

from tests.beds.researcher import site_packages
from tests.dates.index import put, said, versions

PLAIN, HEADLESS, CONTRIB = "opencv-python", "opencv-python-headless", "opencv-contrib-python"


@pytest.fixture
def wheels(index):
    made = {}
    for name in (PLAIN, HEADLESS, CONTRIB):
        for version in (1, 2):
            members = {"cv2/__init__.py": f"BUILD = '{name} {version}'\n"}
            members[f"cv2/of_{name.replace('-', '_')}.py"] = ""
            made[name, version] = index.wheel(name, version, f"202{version}-01-01", None, members=members)
    index.wheel("augment", 1, "2020-01-01", code="import cv2", requires=[HEADLESS])
    return made


def set_up(user, *lines, status=0):
    user.write("paper/train.py", "import cv2\n")
    folder = user.write("paper/requirements.txt", "\n".join(lines)).parent
    return user.run("setup", "--as-of", "today", cwd=folder, status=status)


def cv2_of(user, env=None):
    """Return which build is imported, and the flavours that have a file in it."""
    files = sorted(path.stem for path in site_packages(env or user.env).glob("cv2/of_*.py"))
    return user.python("import cv2; print(cv2.BUILD)", env=env).strip(), files


def test_one_flavour_gives_all_the_files_and_a_lock_gives_the_same(user, wheels):
    done = set_up(user, f"{CONTRIB}==1", PLAIN, "augment")

    assert f"Those of {CONTRIB} serve for both" in done.stdout + done.stderr
    expected = (f"{CONTRIB} 1", ["of_opencv_contrib_python"])
    assert cv2_of(user) == expected
    assert user.shell(user.env / "bin/python", "-m", "pip", "check").returncode == 0

    lock, other = user.folder / "pylock.toml", user.new_env("other")
    user.run("lock", "-o", lock)
    user.run("submit", "-r", lock, "--env", other)
    assert cv2_of(user, other) == expected
    user.run("submit", "-r", lock)

    set_up(user, f"{CONTRIB}==2", PLAIN, "augment")
    assert cv2_of(user)[0] == f"{CONTRIB} 2"
    user.run("rollback")
    assert cv2_of(user) == expected


def test_a_build_that_needs_two_flavours_sees_one(user, wheels):
    needs = [PLAIN, "augment"]
    script = f"import setuptools\nsetuptools.setup(name='own', version='1', install_requires={needs})\n"
    user.write("paper/own/setup.py", f"import cv2\n{script}")
    set_up(user, *needs, "./own")
    assert cv2_of(user) == (f"{HEADLESS} 2", ["of_opencv_python_headless"])


def test_the_flavour_that_the_env_has_serves_for_its_like(user, wheels):
    put(user, wheels[HEADLESS, 1])
    set_up(user, PLAIN)
    assert cv2_of(user) == (f"{HEADLESS} 1", ["of_opencv_python_headless"])


def test_a_flavour_that_can_do_more_is_never_served_by_a_lesser(user, wheels):
    put(user, wheels[HEADLESS, 2])

    done = set_up(user, CONTRIB, "augment", status=1)

    assert "nothing was submitted" in done.stdout + done.stderr
    command = (done.stdout + done.stderr).partition("run hpcbuild again: ")[2].splitlines()[0]
    assert user.shell(*shlex.split(command), "--yes").returncode == 0
    set_up(user, CONTRIB, "augment")
    assert cv2_of(user) == (f"{CONTRIB} 2", ["of_opencv_contrib_python"])


def test_a_pin_of_either_flavour_holds_for_both(wheels, plan):
    assert versions(plan(f"{PLAIN}==1", HEADLESS)) == {PLAIN: "1", HEADLESS: "1"}
    assert versions(plan(PLAIN, f"{HEADLESS}==1")) == {PLAIN: "1", HEADLESS: "1"}
    assert "write the same files" in said(plan(f"{PLAIN}==1", f"{HEADLESS}==2"), "error")


def test_a_flavour_on_the_command_line_is_not_served_by_the_envs(user, wheels, plan):
    put(user, wheels[PLAIN, 2])
    assert "write the same files" in said(plan(what=HEADLESS, project=None), "error")


def test_other_wheels_that_clash_are_refused_before_any_run(user, wheels, index):
    index.wheel("fork", 1, "2020-01-01", members={"cv2/__init__.py": "BUILD = 'fork'"})
    done = set_up(user, PLAIN, "fork", status=None)
    assert done.returncode and "cv2/__init__.py" in done.stderr and "--skip" in done.stderr
    assert not user.json("status")["runs"]
