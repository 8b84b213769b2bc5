"""Releases of the project's day that do not import here give way to later ones."""

from tests.dates.index import said, versions
from tests.dates.test_choosing import OLD_PYTHON


def test_a_release_that_fails_in_its_own_way_gives_way_to_a_later_one(user, index, plan):
    index.wheel("sound", 1, "2020-01-01", code="raise OSError('library not found')")
    index.wheel("sound", 2, "2021-09-01")
    index.wheel("sound", 3, "2025-01-01")
    user.write("paper/train.py", "import sound\n")

    assert versions(plan("sound", as_of="2020-06-01", may_download=True, start_check=True)) == {"sound": "2"}


def test_a_project_without_a_script_is_said_to_be_unproven(index, plan):
    index.wheel("sound", 1, "2020-01-01")
    assert "not proven to start" in said(plan("sound", start_check=True), "warning")


def test_a_cure_that_only_an_older_python_can_have_is_not_resolved_and_a_new_env_is_advised(
    user, index, plan, caplog
):
    index.wheel("jit", 1, "2019-01-01", tag=OLD_PYTHON)
    index.wheel("jit", 2, "2023-01-01")
    index.wheel("sound", 1, "2020-01-01", code="from jit import decorators", requires=["jit"])
    user.write("paper/train.py", "import sound\n")
    caplog.set_level("INFO", "orchestrator")

    user.write("paper/environment.yml", "dependencies:\n- python=3.7\n- pip:\n  - sound==1\n")
    files = [str(user.folder / "paper/environment.yml")]

    prepared = plan(requirements=files, as_of="2020-06-01", may_download=True, start_check=True)

    (refusal,) = prepared.errors
    assert "jit.decorators" in refusal.fix and "--create ./paper-env" in refusal.fix.splitlines()[0]
    assert caplog.messages.count("choosing wheels with pip") == 1


def test_a_release_that_the_projects_torchscript_cannot_compile_gives_way(user, index):
    function = "import torch\ndef double(x: torch.Tensor):\n    return {}\n"
    index.wheel("geometry", "0.6", "2020-01-01", code=function.format("x * 2"))
    index.wheel("geometry", "0.7", "2021-01-01", code=function.format("(lambda y: y * 2)(x)"))
    user.env = user.new_env("scripting", torch=True)
    script = "import geometry, torch\nSCALE = torch.ones(1).item()\n"
    script += "@torch.jit.script\ndef twice(x):\n    return geometry.double(x)\n"
    script += "@torch.jit.script\ndef scaled(x, by: float = SCALE):\n    return twice(x) * by\n"
    user.write("paper/train.py", script)
    folder = user.write("paper/requirements.txt", "geometry").parent

    user.run("setup", "--as-of", "2022-01-01", cwd=folder)

    assert user.python("import geometry; print(geometry.VERSION)").strip() == "0.6"
    assert user.shell(user.env / "bin/python", "train.py", cwd=folder).returncode == 0
