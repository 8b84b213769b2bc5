"""Which releases a date gives, and what the env's torch and other packages make of that."""

import datetime
from pathlib import Path

import pytest
from packaging.version import Version

from orchestrator.cli.requests import request_from
from orchestrator.errors import InputError
from orchestrator.payload.base.old_metadata import in_todays_syntax
from orchestrator.payload.in_pip import nearest
from orchestrator.projects import dates
from orchestrator.projects.listing import Listing
from orchestrator.toolchains import wheel_index
from tests.beds.researcher import site_packages
from tests.dates.index import FOR_NUMPY_1, FOR_NUMPY_2, commit, put, said, versions
from tests.test_changes import project

OLD_PYTHON = "cp37-cp37m-manylinux1_x86_64"


@pytest.mark.parametrize(
    ("releases", "order"),
    [
        ("1:2019 2:2020 3:2021 4:2025", "2 3 1 4"),
        ("3:2022 4:2025", "3 4"),
        ("1:2015 2:2020:source 3:2024", "3 2 1"),
        ("1:2015 2:2020:source", "2 1"),
        ("1.9:2022 2:2020:source 3:2023", "3 2 1.9"),
        ("1:2019 2:2023 7:", "7 2 1"),
    ],
)
def test_the_release_of_the_day_comes_first_and_then_the_nearest_wheels(releases, order):
    files = []
    for version, year, *source in (each.split(":") for each in releases.split()):
        files.append(
            nearest.File(Version(version), datetime.date(int(year), 6, 1) if year else None, not source)
        )
    keys = nearest.distances(files, datetime.date(2020, 12, 1))
    assert [str(file.version) for _, file in sorted(zip(keys, files))] == order.split()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("torch (>=1.9.*)", "torch>=1.9"),
        ('PyYAML[c] (>=5.1.*,!=5.2.*) ; extra == "x"', 'PyYAML[c]>=5.1,!=5.2.*; extra == "x"'),
        ("numpy>=1.19.5<1.20", "numpy>=1.19.5,<1.20"),
        ("pytz (>dev)", "pytz"),
        ("opencv-python>=3.", "opencv-python>=3"),
        ("./a folder", "./a folder"),
    ],
)
def test_old_requirements_keep_their_meaning(old, new):
    assert in_todays_syntax(old) == new


@pytest.mark.parametrize("text", ["2023", "2023-02-30", "20230914", "yesterday"])
def test_a_date_that_is_none_is_refused(text):
    with pytest.raises(InputError, match=r"--as-of: .* write it like 2023-09-14"):
        request_from({"as_of": text})


@pytest.mark.parametrize("has_pip", [True, False])
def test_a_project_gets_the_releases_of_its_last_real_change(user, index, plan, has_pip):
    if not has_pip:
        user.env = user.new_env("bare", bare=True)
        fetch_old_pip(index)
    for version, day in ((1, "2019-01-01"), (2, "2020-06-01"), (3, "2021-06-01")):
        index.wheel("top", version, day, requires=["below", "legacy (>=1.0.*)"])
        index.wheel("below", version, day)
        index.wheel("legacy", version, day)
        index.wheel("pinned", version, day)
        index.wheel("native", version, day, tag=OLD_PYTHON)
    index.wheel("native", 4, "2022-11-01")
    index.wheel("native", 5, "2024-01-01")
    lines = ["top", "pinned==3", "native"]
    commit(user.folder / "paper", "2021-01-15", {"requirements.txt": "\n".join(lines)})
    commit(
        user.folder / "paper",
        "2024-05-01",
        {"README.md": "", "LICENSE": "", "docs/conf.py": "", "a/b.PNG": ""},
    )

    prepared = plan(*lines, may_download=True)

    assert versions(prepared) == {"top": "2", "below": "2", "legacy": "2", "pinned": "3", "native": "4"}
    assert not said(prepared, "warning")
    assert {node.request.as_of for node in prepared.plan.graph.change} == {"2021-01-15"}
    if has_pip:
        assert set(versions(plan(*lines, as_of="today")).values()) == {"3", "5"}


def fetch_old_pip(index):
    """Offer the pip that Debian's venvs start with. It knows no option for a date."""
    (old,) = Path("/usr/share/python-wheels").glob("pip-*.whl")
    index.offer(old)


def test_without_a_history_the_newest_pin_gives_the_date(index, plan):
    for version, day in ((1, "2019-01-01"), (2, "2020-06-01"), (3, "2021-06-01")):
        index.wheel("hub", version, day)
    index.wheel("older", 1, "2019-03-01")
    index.wheel("diffusion", 1, "2020-07-01", requires=["hub"])
    prepared = plan("older==1", "diffusion==1")
    assert versions(prepared)["hub"] == "2"
    assert prepared.plan.request.as_of_why == "its newest pin, diffusion 1"


def test_an_index_without_dates_gives_its_newest_and_says_so(index, plan):
    for version in (1, 2):
        index.wheel("undated", version, None)
        index.wheel("dated", version, f"202{version}-01-01")
    prepared = plan("undated", "dated", as_of="2021-06-01")
    assert versions(prepared) == {"undated": "2", "dated": "1"}
    assert "no dates for undated," in said(prepared, "warning")


def test_only_a_date_that_the_user_gives_moves_what_the_env_has(user, index, plan):
    for name in ("free", "held"):
        index.wheel(name, 1, "2020-01-01")
        put(user, index.wheel(name, 2, "2024-01-01"))
    put(user, index.wheel("holder", 1, "2024-01-01", requires=["held>=2"]))
    commit(user.folder / "paper", "2021-01-15", {"requirements.txt": "free\nheld"})
    assert versions(plan("free", "held")) == {}
    assert versions(plan("free", "held", as_of="2021-01-15")) == {"free": "1"}


def give_torch(user, index):
    put(user, index.wheel("typing-extensions", "4.12", "2024-06-01"))
    needs, version = (
        ["typing-extensions>=4.8"],
        {"torch/version.py": "__version__ = '2.5.1'\n", "torch/__init__.py": ""},
    )
    put(user, index.wheel("torch", "2.5.1", "2024-10-29", requires=needs, members=version))
    (site_packages(user.env) / "torch.py").unlink()


def test_a_source_that_compiles_against_torch_is_taken_from_that_torchs_time(user, index, plan):
    give_torch(user, index)
    for version, day in (("1", "2021-01-01"), ("2", "2024-12-01"), ("3", "2026-01-01")):
        index.sdist(project(user, "scatter", version, before="if False:\n    import torch"), version, day)
        index.sdist(project(user, "plain", version), version, day)
    assert versions(plan("scatter", "plain", as_of="2021-06-01")) == {"scatter": "2", "plain": "1"}


def test_the_envs_torch_decides_what_follows_it_and_what_it_needs(user, index, plan):
    give_torch(user, index)
    for vision, audio, day in (
        ("0.9.1", "0.8.1", "2021-03-25"),
        ("0.20.1", "2.5.1", "2024-10-29"),
        ("0.26.0", "2.11.0", "2026-03-23"),
    ):
        index.wheel("torchvision", vision, day)
        index.wheel("torchaudio", audio, day)
    index.wheel("speech", 1, "2021-01-01", requires=["torchaudio"])

    prepared = plan("torchvision==0.9.1", "speech", "typing_extensions==4.5.0", as_of="2021-06-01")

    assert versions(prepared) == {"torchvision": "0.20.1", "torchaudio": "2.5.1", "speech": "1"}
    assert "rules out torchvision==0.9.1 (requirements.txt:1), typing-extensions==4.5.0" in said(
        prepared, "warning"
    )


def test_so_do_those_that_the_projects_own_package_pins(user, index, plan):
    give_torch(user, index)
    index.wheel("torchvision", "0.9.1", "2021-03-25")
    index.wheel("torchvision", "0.20.1", "2024-10-29")
    project(user, "paper", arguments="install_requires=['torch==1.8.1', 'torchvision==0.9.1']")

    prepared = plan()

    assert versions(prepared) == {"paper": "1", "torchvision": "0.20.1"}
    assert "paper requires torchvision==0.9.1, for another torch" in said(prepared, "warning")


def test_a_conda_name_can_be_skipped_in_any_spelling(user, index, plan):
    index.wheel("six", 1, "2020-01-01")
    file = user.write("paper/environment.yml", "dependencies: [typing_extensions=4.5.0, six]")
    assert versions(plan(requirements=[str(file)], skip=["typing_extensions"])) == {"six": "1"}


def numpy_and_vision(index):
    index.wheel("numpy", "1.26.4", "2024-02-05")
    new = index.wheel("numpy", "2.3.1", "2025-06-21")
    index.wheel("fresh", 1, "2025-01-01", requires=["numpy"], members={"fresh.abi3.so": FOR_NUMPY_2})
    return new, index.wheel(
        "vision", "4.8", "2023-09-01", requires=["numpy"], members={"cv.abi3.so": FOR_NUMPY_1}
    )


def test_a_wheel_that_was_built_for_numpy_1_gets_it_also_if_the_env_has_that_wheel(user, index, plan):
    numpy, vision = numpy_and_vision(index)
    put(user, numpy)
    assert versions(plan("fresh")) == {"fresh": "1"}
    assert versions(plan("vision")) == {"vision": "4.8", "numpy": "1.26.4"}
    put(user, vision)
    assert versions(plan("vision")) == {"numpy": "1.26.4"}


def test_where_numpy_2_must_stay_a_later_wheel_is_taken_or_else_the_old_one_is_named(user, index, plan):
    put(user, numpy_and_vision(index)[0], index.wheel("modern", 1, "2025-01-01", requires=["numpy>=2"]))
    index.wheel("vision", "4.10", "2024-06-17", requires=["numpy"], members={"cv.abi3.so": FOR_NUMPY_2})
    assert versions(plan("vision", as_of="2023-10-01")) == {"vision": "4.10"}
    assert "vision 4.8 was built for NumPy 1, and hpcbuild cannot" in said(plan("vision==4.8"), "warning")


def test_all_impossible_pins_are_named_in_one_run(index, plan):
    index.wheel("cloud", "0.9", "2020-01-01", tag=OLD_PYTHON)
    for name in ("typo", "fine", "base"):
        index.wheel(name, 1, "2020-01-01")
    index.wheel("top", 1, "2020-01-01", requires=["base>=2"])
    errors = said(plan("cloud==0.9", "fine", "typo==7", "top", "base==1", as_of="today"), "error")
    assert "requirements.txt:1: cloud==0.9 has wheels only for Pythons before 3.11" in errors
    assert "requirements.txt:3: typo==7 has no release" in errors
    assert "requirements.txt:4, requirements.txt:5: " in errors and "fine" not in errors


def test_a_version_on_the_command_line_that_needs_an_older_python_says_so(index, plan):
    index.wheel("cloud", "0.9", "2020-01-01", tag=OLD_PYTHON)
    index.wheel("cloud", 2, "2024-01-01")
    assert "cloud<1 has wheels only for Pythons before 3.11" in said(plan(what="cloud<1"), "error")


def test_a_release_that_has_a_wheel_is_not_compiled(user, index, plan):
    for name in ("arrays", "named"):
        folder = project(user, name, "1", compiled=True)
        user.write(folder / "kernel.cu", "")
        index.sdist(folder, "1", "2020-01-01")
    index.wheel("arrays", 1, "2020-01-01", tag=OLD_PYTHON)
    index.wheel("arrays", 2, "2022-11-01")
    index.wheel("arrays", 3, "2024-01-01")
    index.wheel("named", 1, "2020-01-01")
    index.wheel("sourceless", 1, "2020-01-01", tag=OLD_PYTHON)
    index.wheel("sourceless", 2, "2022-11-01")

    prepared = plan("arrays==1", "sourceless==1", what="named<2")

    assert versions(prepared) == {"arrays": "2", "sourceless": "2", "named": "1"}
    assert not prepared.plan.graph.projects
    assert "wheels only for Pythons before 3.11: arrays==1 (requirements.txt:1)" in said(prepared, "warning")
    assert [node.kind for node in plan(what="named", project=None).plan.graph.nodes] == ["index"]


def test_a_project_that_is_uploaded_without_its_history_keeps_its_date(tmp_path, monkeypatch):
    commit(tmp_path / "clone", "2021-01-15", {"train.py": ""})
    (upload := tmp_path / "upload").mkdir()
    assert dates.project_date(upload, Listing(), None) is None
    for name, value in dates.for_relay(tmp_path / "clone").items():
        monkeypatch.setenv(name, value)
    assert dates.project_date(upload, Listing(), None) == (datetime.date(2021, 1, 15), "its last commit")


def test_certificates_are_todays_and_a_wheel_that_imports_pkg_resources_gets_it(index, plan):
    index.wheel("certifi", 1, "2020-01-01")
    for version, day in (("44", "2020-01-01"), ("81", "2026-02-01")):
        index.wheel("setuptools", version, day)
        index.wheel("certifi", version, day)
    index.wheel(
        "careful", 1, "2020-01-01", code="try:\n    import pkg_resources\nexcept ImportError:\n    pass"
    )
    index.wheel("audio", 1, "2020-01-01", code="import pkg_resources")
    assert versions(plan("careful", "certifi", as_of="2020-06-01")) == {"careful": "1", "certifi": "81"}
    assert versions(plan("audio", as_of="2020-06-01")) == {"audio": "1", "setuptools": "81"}


def test_pinned_sources_are_all_found_by_one_call_of_pip(user, index, plan, monkeypatch):
    for name in ("one", "two", "three"):
        index.sdist(project(user, name, "1"), "1", "2021-01-01")
    index.wheel("plain", 1, "2021-01-01")
    calls, survey = [], wheel_index.read_survey
    monkeypatch.setattr(wheel_index, "read_survey", lambda folder: calls.append(folder) or survey(folder))

    prepared = plan("one==1", "two==1", "three==1", "plain", as_of="today")

    assert versions(prepared) == dict.fromkeys(["one", "two", "three", "plain"], "1")
    assert len(calls) == 2  # The second chooses the wheels.


def test_builds_share_the_files_of_the_runs_wheels_and_cannot_change_them(user, index, plan):
    index.wheel("tables", 1, "2021-01-01", code="EDITION = '7'")
    script = """
import os, setuptools, tables
try:
    open(tables.__file__, "a").write("\\nEDITION = '8'")
except OSError:
    pass
setuptools.setup(name={!r}, version=f"{{tables.EDITION}}.{{os.stat(tables.__file__).st_nlink}}")
"""
    for name in ("one", "two"):
        user.write(f"paper/{name}/setup.py", script.format(name))

    prepared = plan("tables", "./one", "./two", as_of="today", may_download=True)

    assert versions(prepared) == {"tables": "1", "one": "7.2", "two": "7.2"}


def test_a_pinned_source_keeps_its_pin_if_a_built_package_asks_for_any_release(user, index, plan):
    for version in ("1", "2"):
        index.sdist(project(user, "engine", version), version, f"202{version}-01-01")
    script = "import setuptools\nsetuptools.setup(name='own', version='1', install_requires=['engine'])\n"
    user.write("paper/own/setup.py", script)

    assert versions(plan("engine==1", "./own", as_of="today")) == {"engine": "1", "own": "1"}
