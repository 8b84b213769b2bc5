"""Old packages are built and installed, with the real tools of their time."""

import sys

from tests.beds.machine import made_once, sh
from tests.beds.researcher import NO_GPU
from tests.dates.index import FOR_NUMPY_1, commit, put
from tests.test_changes import project

_OLD_RELEASES = (
    ("setuptools==81.0.0", "packaging==21.3", "pyparsing==3.0.9", "wheel==0.44.0"),
    ("setuptools==69.5.1", "wheel==0.38.4"),
    ("setuptools==65.7.0",),
)


def offer_old_releases(index):
    def download(folder):
        for releases in _OLD_RELEASES:
            sh(sys.executable, "-m", "pip", "download", "--no-deps", "-d", folder, *releases)

    for wheel in made_once("old-build-tools", download).glob("*.whl"):
        index.offer(wheel)


def test_an_old_setup_py_gets_the_tools_of_its_time_and_a_lock_keeps_them(user, index):
    offer_old_releases(index)
    for version in ("0.29.37", "3.1.0"):
        index.wheel("cython", version, None, members={"Cython.py": f"VERSION = {version!r}"})
    before = "import Cython\nopen('arena.py', 'a').write(f'CYTHON = {Cython.VERSION!r};')"
    arena = project(user, "arena", "0.21", before=before, arguments="extras_require={'atari': ['cv>=3.']}")
    index.sdist(arena, "0.21", "2021-10-06")

    said = user.run("submit", "arena==0.21").stdout

    assert "The build gets its own Cython==0.29.37, setuptools<66, wheel<0.39" in said
    assert user.python("import arena; print(arena.CYTHON)") == "0.29.37"
    user.run("lock", "-o", "pylock.toml")
    assert "setuptools-65.7.0" in (user.folder / "pylock.toml").read_text()


def test_old_pins_do_not_break_the_build_tools_and_pkg_resources_is_supplied(user, index):
    offer_old_releases(index)
    paper = project(user, "paper", compiled=True)
    user.write("paper/loss/__init__.py", "from pkg_resources import get_distribution\n")
    user.write(
        "paper/setup.py",
        (paper / "setup.py").read_text().replace("py_modules", "packages=['loss'], py_modules"),
    )
    user.write("pins.txt", "packaging==21.3\n./paper\n")

    said = user.run("submit", "-r", "pins.txt", *NO_GPU).stdout

    assert "to 81.0.0: paper 1 imports pkg_resources" in said
    assert user.python("import loss, packaging; print(packaging.__version__)") == "21.3"


def test_what_hpcbuild_installed_earlier_moves_and_the_plan_says_why(user, index):
    put(user, index.wheel("numpy", "2.3.1", "2025-06-21"))
    index.wheel("numpy", "1.26.4", "2024-02-05")
    index.wheel("vision", "4.8", "2023-09-01", requires=["numpy"], members={"cv/cv.abi3.so": FOR_NUMPY_1})
    for version, day, hub in ((1, "2023-01-01", "hub<2"), (2, "2024-01-01", "hub>=2")):
        index.wheel("models", version, day, requires=[hub, f"tokens=={version}"])
        index.wheel("tokens", version, day, requires=[hub])
        index.wheel("bystander", version, day, requires=[hub])
        index.wheel("hub", version, day)
    commit(user.folder / "paper", "2024-06-01", {"requirements.txt": "models\n"})
    user.run("setup", "paper", "--with", "bystander")

    said = user.run("setup", "paper", "--with", "models==1", "--with", "vision").stdout

    assert "requirements.txt, as of 2024-06-01 (its last commit)" in said
    assert "numpy 2.3.1 to 1.26.4: vision 4.8 was built for NumPy 1" in said
    assert "tokens 2 to 1: models requires tokens==1" in said
    code = "import models, tokens, hub, bystander as b; print(models.VERSION, tokens.VERSION, hub.VERSION, b.VERSION)"
    assert user.python(code) == "1 1 1 1"


def test_a_bundle_and_a_manifest_keep_the_date(user, index):
    offer_old_releases(index)
    for name in ("pip", "ninja"):
        index.wheel(name, "25", None)
    for version in (1, 2, 3):
        index.wheel("hub", version, f"202{version}-01-01")
    commit(user.folder / "paper", "2021-06-01", {"requirements.txt": "hub\n"})

    user.run("bundle", "--project", "paper", "-o", "paper.bundle")
    user.run("setup", "paper", "--source", "paper.bundle", env={"PIP_INDEX_URL": "file:///nowhere"})
    assert user.python("import hub; print(hub.VERSION)") == "1"

    user.write("lab.yaml", "packages: [{project: paper, as_of: 2022-06-01, envs: ./env}]\n")
    user.run("sync", "lab.yaml")
    assert user.python("import hub; print(hub.VERSION)") == "2"
