"""A new env on a site's image, made from a laptop, locked, and made again."""

import json
import shutil

import pytest
import yaml

from orchestrator.images import record
from orchestrator.projects.pyproject import TomlFile
from tests.beds import images
from tests.beds.machine import PROJECT
from tests.beds.researcher import NO_GPU
from tests.locks.conftest import setup_py


@pytest.mark.long
@pytest.mark.parametrize("kind", ["light", pytest.param("full", marks=pytest.mark.slow)])
def test_an_env_is_made_over_ssh_on_the_sites_image_and_replayed_from_its_lock(
    researcher, laptop, start_login, kind
):
    image, code = images.image(kind), "import tinykernel; print(tinykernel.native.answer())"
    if kind == "full":
        shutil.copytree(PROJECT / "tests/packages/tinykernel", researcher.folder / "kernel")
    else:
        code = "import tinykernel"
        researcher.write("kernel/tinykernel.py", "print(42)")
        researcher.write("kernel/setup.py", setup_py("tinykernel"))
    module = f'prepend_path("PATH", "{images.apptainer().parent}")\nsetenv("APPTAINERENV_CENTRE", "ours")\n'
    modules = researcher.write("modules/apptainer/1.4.lua", module).parents[1]
    researcher.variables["MODULEPATH"] = f"{modules}:{researcher.cluster.folder}/modulefiles"
    drafted = yaml.safe_load(researcher.json("site", "init")["text"])
    assert drafted["containers"] == {"module": "apptainer/1.4"}
    containers = {**drafted["containers"], "images": {"torch": str(image)}, "default_image": "torch"}
    researcher.site(json.dumps({"containers": containers}))

    login = start_login()
    login.add_to_profile(f"module use {modules}")
    laptop.introduce("login", login)
    project = researcher.write("paper/requirements.txt", f"{researcher.folder}/kernel\n").parent
    researcher.cluster.give(researcher.folder)
    first = researcher.folder / "first"

    def remotely(*words):
        done = laptop.hpcbuild("--host", "login", *words)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    assert f"on the image {image}" in remotely("setup", project, "--create", first, *NO_GPU)
    said = remotely("exec", "--env", first, "sh", "-c", f'python -c "{code}"; echo $CENTRE $0', "--json")
    assert said == "42\nours --json\n"

    lock = project / "pylock.toml"
    researcher.run("lock", "--env", first, "-o", lock)
    locked = TomlFile(lock).values
    assert [package["name"] for package in locked["packages"]] == ["tinykernel"]
    locked_image = locked["tool"]["hpcbuild"]["image"]
    assert locked_image["path"] == str(image) and "setuptools" in locked_image["provides"]

    researcher.site(json.dumps({"containers": drafted["containers"]}))
    again = researcher.json("setup", project, "--create", "second", *NO_GPU)
    assert (again["state"], again["jobs"]) == ("installed", [])
    assert record.remembered(researcher.folder / "second") == str(image)

    replay = ("submit", "-r", lock, "--env", "second", "--dry-run", *NO_GPU)
    lock.write_text(lock.read_text().replace(locked_image["identity"], "sha256:0"))
    assert "It has the same Python packages." in researcher.run(*replay).stdout
    lock.write_text(lock.read_text().replace("\nwheel = ", "\nnumba = "))
    refused = researcher.run(*replay, status=1).stdout
    assert "without numba" in refused and "--create ENV --image FILE" in refused
