"""`setup --create` and `--torch`."""

import datetime
import os
import signal
import zipfile
from pathlib import Path

import pytest

from orchestrator.cli.submit import fix_without_env
from orchestrator.config.site import Network
from orchestrator.errors import InputError
from orchestrator.model.facts import Gpu, Machine
from orchestrator.planning import torch_releases
from orchestrator.projects.listing import Listing
from orchestrator.projects.new_env import Wishes, choose_env
from orchestrator.projects.reading import read_install_files
from tests.beds.machine import require, wait_for
from tests.faults.envs import wheel
from tests.papers import lookalikes
from tests.papers.lookalikes import write

A100, H100 = Gpu(name="A100", arch=80), Gpu(name="H100", arch=90)
V100 = Gpu(name="V100", arch=70)
SPLATTING = "dependencies: [python=3.7.13, pytorch=1.12.1, cudatoolkit=11.6, plyfile, gcc=9]"


@pytest.fixture
def choose(tmp_path, monkeypatch):
    def choose(text, gpus, torch=None, python=None, day=None, readme=""):
        write(tmp_path, {"README.md": readme})
        listing = Listing()
        read_install_files([write(tmp_path, {"install": text}) / "install"], listing, tmp_path)
        return choose_env(Wishes("./new", torch, python), listing, tmp_path, gpus, Network(), day)

    monkeypatch.chdir(tmp_path)
    # pyenv's shims take long to answer, and differ between machines.
    monkeypatch.setattr("orchestrator.projects.new_env.interpreters", lambda: {"3.11": "python3.11"})
    return choose


def test_the_projects_pins_are_kept_where_they_can_run(choose):
    new, findings = choose(SPLATTING, [A100])
    assert (new.conda_specs, new.torch) == (("python=3.7.13", "pip", "plyfile"), ("torch==1.12.1+cu116",))
    assert findings == []


def test_pins_that_cannot_run_get_the_nearest_torch_that_can(choose):
    new, (finding, _) = choose(SPLATTING, [H100])
    assert (new.python, new.torch) == ("3.8", ("torch==2.0.1+cu118",))
    assert finding.level == "warning" and "gets torch 2.0.1 with CUDA 11.8" in finding.fix
    assert (
        finding.found == "install:1 asks for torch 1.12.1 with CUDA 11.6, which has no code for H100 (sm_90)"
    )
    assert [each.level for each in choose(SPLATTING, [A100, H100])[1]] == ["warning"]

    new, findings = choose(SPLATTING, [H100], torch="2.0.1")
    assert (new.python, new.torch) == ("3.8", ("torch==2.0.1+cu118",))
    assert [each.level for each in findings] == ["mended"]


def test_the_newest_torch_that_the_driver_runs_is_taken_where_none_is_pinned(choose):
    new, findings = choose("torch\ntorchvision", [Gpu(name="A100", arch=80, driver="535.104")])
    assert (new.interpreter, findings) == ("python3.11", [])
    assert new.torch[0].endswith("+cu126") and new.torch[1] == "torchvision==0.29.*"


def test_a_v100_gets_a_torch_with_code_for_it(choose):
    assert choose("torch==2.10.0", [V100])[0].torch == ("torch==2.10.0",)
    assert choose("torch==2.11.0", [V100])[0].torch == ("torch==2.11.0+cu126",)
    new, (finding,) = choose("torch==2.11.0+cu128", [V100])
    assert new.torch == ("torch==2.11.0+cu126",) and "has no code for V100" in finding.found
    assert torch_releases.index_for("x86_64", [V100]) == "cu126"


@pytest.mark.parametrize("pin", ["==2.16.0", ">=2.16", "==2.16.*", "==2.16.0+cu134", "==2.14.7"])
def test_a_torch_that_is_newer_than_the_table_is_checked_too(choose, pin):
    new, (finding,) = choose(f"torch{pin}", [V100])
    assert new.torch == ("torch==2.14.1+cu126",) and "has no code for V100" in finding.found
    (finding,) = choose(f"torch{pin}", [Gpu(name="A100", arch=80, driver="535.104")])[1]
    assert "needs a newer driver" in finding.found
    assert choose(f"torch{pin}", [A100])[1] == []


def test_only_wheels_that_exist_are_asked_for_on_aarch64(choose, monkeypatch):
    machine = Machine(cpu="aarch64", glibc="2.34")
    monkeypatch.setattr("orchestrator.projects.new_env.probe_machine", lambda: machine)
    wanted = {"2.6.0": "2.6.0+cu126", "2.7.1": "2.7.1+cu128", "2.8.0": "2.8.0+cu129", "2.14.1": "2.14.1"}
    for version, build in wanted.items():
        new, findings = choose(f"torch=={version}", [H100])
        assert (new.torch, findings) == ((f"torch=={build}",), [])
    new, (finding,) = choose("torch==2.1.2", [H100])
    assert new.torch == ("torch==2.6.0+cu126",) and "aarch64" in finding.found


@pytest.mark.parametrize(
    ("readme", "python", "torch"),
    [
        (
            "```\nconda create -n a python=3.8\nconda install pytorch==1.9.0 cudatoolkit=11.1\n```",
            "3.8",
            "1.9.0+cu111",
        ),
        ("Tested on Python `3.10` and PyTorch `2.3.1`.", "3.10", "2.3.1"),
        ("* `torch`: tested on v1.10.1+cu111", "3.9", "1.10.1+cu111"),
        ("We used Pytorch v1.1.", "3.9", "1.7.1+cu110"),
        ("Python 3.6+, PyTorch 1.1 or higher, torch>=1.5, pytorch-lightning 1.4", "3.11", "2.0.1"),
    ],
)
def test_the_readme_names_the_stack_and_else_the_date_does(choose, readme, python, torch):
    new, findings = choose("torch", [A100], day=datetime.date(2023, 9, 14), readme=readme)
    assert (new.python, new.torch) == (python, (f"torch=={torch}",))
    assert [each.level for each in findings] == ["mended"]


def test_an_install_files_pin_or_range_beats_the_readme_and_the_date(choose):
    old = {"day": datetime.date(2021, 7, 1), "readme": "Use PyTorch 1.9."}
    assert choose("torch==2.5.1", [A100], **old)[0].torch == ("torch==2.5.1",)
    assert choose("torch>=2.3", [A100], **old)[0].torch == ("torch==2.3.1",)
    new = choose("torch\ntorchvision", [A100], day=old["day"])[0]
    assert (new.python, new.torch) == ("3.9", ("torch==1.9.1+cu111", "torchvision==0.10.*", "numpy<2"))


def test_the_python_is_one_that_the_pins_were_built_for(choose, tmp_path, monkeypatch):
    write(
        tmp_path / "wheels",
        {f"scipy-1.7.1-cp{tag}-cp{tag}-manylinux1_x86_64.whl": "" for tag in (37, 38, 39)},
    )
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path / "wheels"))
    text = "dependencies: [python>=3.8, scipy=1.7.1]"
    assert choose(text, [A100])[0].conda_specs == ("python=3.9", "pip", "scipy=1.7.1")
    assert choose(text, [A100], python="3.8")[0].python == "3.8"


def test_the_users_python_is_never_changed(choose):
    assert choose("torch", [A100], python="3.12", day=datetime.date(2021, 7, 1))[0].torch == ("torch==2.2.2",)
    (finding,) = choose("torch==1.13.1", [A100], python="3.12")[1]
    assert finding.level == "error" and finding.fix.startswith("Use --python 3.10")
    with pytest.raises(InputError, match="--python: 'new' is no Python"):
        choose("torch", [A100], python="new")


def test_an_export_keeps_its_builds_only_where_they_exist(choose):
    specs = "dependencies: [python=3.9.1=h1, libpng=1.6=h2, scipy=1.7.1=py39h3"
    assert choose(f"channels: [a]\n{specs}]", [])[0].conda_specs[2:] == (
        "libpng=1.6=h2",
        "scipy=1.7.1=py39h3",
    )
    for text in (f"{specs}]", f"channels: [a]\n{specs}, vc=14=h4, pywin32=305=py39h5]"):
        new, (finding,) = choose(text, [])
        assert new.conda_specs[2:] == ("scipy=1.7.1",) and "libpng" in finding.fix


def test_the_channels_of_torch_are_asked_only_where_a_package_may_need_them(choose):
    text = "channels: [pytorch, nvidia]\ndependencies: [python=3.9, pytorch=2.0.0, torchvision=0.15.0, {}]"
    new = choose(text.format("tqdm"), [A100])[0]
    assert (new.channels, new.torch[1]) == (("conda-forge",), "torchvision==0.15.*")
    assert choose(text.format("faiss-gpu"), [A100])[0].channels == ("pytorch", "nvidia", "conda-forge")


def test_no_advice_names_an_env_that_is_removed():
    assert "/a/new" not in fix_without_env("conda remove --force --prefix /a/new numpy", Path("/a/new"))
    assert fix_without_env("Edit /a/newer/r.txt", Path("/a/new")) == "Edit /a/newer/r.txt"


def test_conda_gets_the_numpy_that_pip_or_torch_needs(choose):
    assert (
        "numpy==1.23.5"
        in choose("dependencies: [python=3.9, scipy, pip: [numpy==1.23.5]]", [])[0].conda_specs
    )
    assert "numpy<2" in choose("dependencies: [python=3.9, scipy, pytorch=2.0]", [A100])[0].conda_specs


def test_an_existing_folder_and_a_bad_version_are_refused(choose):
    with pytest.raises(InputError, match="--torch: 'latest' is not a version"):
        choose("torch", [A100], torch="latest")
    Path("new").mkdir()
    with pytest.raises(InputError, match="exists already"):
        choose("torch", [A100])


@pytest.fixture
def project(user, offline_forge):
    """It pins a torch of which the forge has a stand-in. pip's own wheel comes from the real index."""
    version = "__version__ = '2.5.1+cu124'\ncuda = '12.4'\n"
    wheel(offline_forge.releases, "torch", "2.5.1", {"torch/__init__.py": "", "torch/version.py": version})
    wheel(offline_forge.releases, "helper", 1, {"helper.py": ""})
    user.shell(
        *user.program[:2], "pip", "download", "-d", offline_forge.releases, "pip", env={"PIP_NO_INDEX": "0"}
    )
    return write(user.folder / "paper", {"requirements.txt": "torch==2.5.1\nhelper\n"})


def leftovers(user):
    return [path.name for path in user.folder.glob("*new*")]


def test_a_given_torch_that_cannot_run_stops_it_before_any_download(user, offline_forge):
    clone = offline_forge.clone(lookalikes.gaussian_splatting(offline_forge))
    write(clone, {"environment.yml": SPLATTING})  # Without the channels that no test may reach.
    said = user.run(
        "setup", clone, "--create", "./new", "--arch", "h100", "--torch", "1.12.1", status=1
    ).stdout
    assert "--torch asks for torch 1.12.1" in said and "Add: --torch 2.0.1" in said
    assert not leftovers(user) and not any((clone / "submodules/simple-knn").iterdir())


def test_a_venv(user, project):
    assert "a venv with Python" in user.run("setup", project, "--create", "./new", "--dry-run").stdout
    assert not leftovers(user)

    said = user.run("setup", project, "--create", "./new").stdout

    assert f"source {user.folder}/new/bin/activate" in said
    code = "import helper, pip, torch.version; print(torch.version.cuda)"
    assert user.python(code, user.folder / "new") == "12.4"
    assert "exists already" in user.run("setup", project, "--create", "./new", status=2).stderr


def test_a_named_conda_env_with_the_projects_python(user, project):
    require("micromamba")
    environment = "channels: [conda-forge]\ndependencies: [python=3.10, pytorch=2.4, six, pip: [helper]]"
    file, envs = user.write("paper/env.yml", environment), user.folder / "envs"

    user.run(
        "setup", project, "-r", file, "--create", "new", "--torch", "2.5.1", env={"CONDA_ENVS_PATH": envs}
    )

    code = "import helper, six, sys, torch.version; print(sys.version_info[1], torch.version.cuda)"
    assert user.python(code, envs / "new") == "10 12.4"
    assert list(envs.glob("new/conda-meta/six-*")) and os.listdir(envs) == ["new"]


def test_what_conda_chose_stands_even_against_the_packages_own_metadata(user, offline_forge):
    """conda-forge's scipy 1.7.1 comes with a NumPy that its metadata rules out."""
    (packages,) = user.env.glob("lib/*/site-packages")
    for name, requires in (("array", []), ("science", ["array<2"])):
        with zipfile.ZipFile(wheel(user.folder, name, 2, {"INFO/INSTALLER": "conda"}, requires)) as archive:
            archive.extractall(packages)
    wheel(offline_forge.releases, "array", 1, {})
    wheel(offline_forge.releases, "helper", 1, {"helper.py": ""}, ["science"])

    plan = user.json("submit", "-r", user.write("r.txt", "array\nscience\nhelper"), "--dry-run")

    assert [each["name"] for each in plan["packages"] if each["how"] == "index"] == ["helper"]


@pytest.mark.parametrize("lines", ["torch==2.4.1", "torch==2.5.1\nmissing", "torch==2.5.1\nbroken"])
def test_a_failure_leaves_no_env(user, project, offline_forge, lines):
    """It fails as the env is made, as the packages are planned, or in the check."""
    wheel(offline_forge.releases, "broken", 1, {"broken.py": "raise ImportError('no')"})
    write(project, {"requirements.txt": lines})
    user.run("setup", project, "--create", "./new", status=1)
    assert not leftovers(user)


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_a_killed_attempt_does_not_block_the_next(user, project, how):
    with user.start("setup", project, "--create", "./new") as attempt:
        wait_for((user.folder / "new/pyvenv.cfg").exists, pause=0.02)
        attempt.send_signal(how)
        attempt.communicate()
    assert how == signal.SIGKILL or not leftovers(user)

    user.run("setup", project, "--create", "./new")
    assert leftovers(user) == ["new"]
