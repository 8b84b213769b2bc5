"""An `Env` on an image answers for the image's files, never for the host's of the same name."""

import os
import shutil
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from orchestrator import process
from orchestrator.config.recipe import Recipe
from orchestrator.env import Env
from orchestrator.errors import InputError
from orchestrator.home import Home
from orchestrator.images.folders import read_by_build
from orchestrator.model.project import Project
from orchestrator.model.source import Source
from orchestrator.planning.requirements import accepts_in
from orchestrator.probe.probes import Probes
from tests.beds import images


@pytest.fixture
def probe(user, monkeypatch):
    """A function that probes a new venv on the light image."""
    images.equip(user)
    for name in ("PATH", "APPTAINER_USERNS"):
        monkeypatch.setenv(name, user.variables[name])
    prefix = images.new_env(user, "boxed", images.image("light"))
    return lambda: Probes(Home.from_environment(), print).env(
        str(prefix), str(images.image("light")), "local"
    )


def test_files_programs_and_variables_are_the_images(probe, monkeypatch):
    monkeypatch.setenv("CC", "icc")
    monkeypatch.setenv("LEAVING", "yes")
    facts = probe()
    env = Env.of(facts)
    assert os.path.exists("/usr/bin/g++") and not env.exists("/usr/bin/g++")
    assert env.call(shutil.which, "python3") == "/opt/conda/bin/python3"
    metadata = env.distributions(facts.path)["setuptools"].metadata
    assert not metadata.exists() and any("extra ==" in line for line in env.requirements(metadata))
    content = (images.image("light") / metadata.relative_to("/") / "PKG-INFO").read_bytes()
    with env.open(metadata / "PKG-INFO") as stream:
        stream.seek(-100, os.SEEK_END)
        assert stream.read() == content[-100:]

    variables = {**os.environ, "GIVEN": "$given"}
    del variables["LEAVING"]
    shown = env.run(["sh", "-c", 'echo "$CC,$LEAVING,$GIVEN"; exit 3'], variables=variables, timeout=120)
    assert (shown.status, shown.stdout) == (3, ",,$given\n")
    assert env.run(["g++"], timeout=120).status == process.NOT_FOUND
    assert env.run(["sleep", "600"], timeout=0.1).status == process.TIMED_OUT
    assert env.exists("/opt/conda")

    for text, is_met in {
        ">=2.9": True,
        "==2.9.0": True,
        ">=2.9,==2.9.0a0+abc": True,
        ">=2.9.1": False,
    }.items():
        assert accepts_in(facts, Requirement(f"torch{text}"), "2.9.0a0+abc") == is_met
    assert not accepts_in(facts.model_copy(update={"image": None}), Requirement("torch>=2.9"), "2.9.0a0+abc")

    prefix = Path(facts.prefix)
    (prefix / f"lib/python{images.PYTHON}").rename(prefix / "lib/python3.8")
    with pytest.raises(InputError, match="was made for another Python"):
        probe()
    (prefix / "pyvenv.cfg").write_text((prefix / "pyvenv.cfg").read_text().replace("= true", "= false"))
    with pytest.raises(InputError, match="hides the packages of the image"):
        probe()


def test_a_build_sees_the_folders_that_its_settings_name_unless_the_image_may_have_them(tmp_path):
    for name in ("optix", "include"):
        (tmp_path / name).mkdir()
    variables = {
        "OPTIX": str(tmp_path / "optix"),
        "CFLAGS": f"-I/usr/include -I{tmp_path}/include -I/nowhere",
    }
    project = Project(
        recipe=Recipe(name="x", env=variables),
        source=Source(origin="", identity="", revision=""),
        uses_torch=False,
    )
    assert read_by_build(project) == [str(tmp_path / "optix"), str(tmp_path / "include")]
