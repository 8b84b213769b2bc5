"""`setup --create ENV --image FILE`, and the module that `site init` takes for Apptainer."""

from orchestrator.probe.modules import container_module
from tests.beds import images
from tests.beds.researcher import site_packages


def test_a_venv_on_an_image_whose_python_is_itself_a_venv_sees_its_packages(user):
    images.equip(user)
    base = images.new_env(user, "of-the-image", images.image("light"))
    user.write(site_packages(base) / "preinstalled.py", "")
    user.variables["APPTAINERENV_PREPEND_PATH"] = str(base / "bin")
    user.write("paper/train.py", "import preinstalled\n")
    request = ("setup", "paper", "--entry", "train.py", "--create", "new", "--image", images.image("light"))
    assert "decides the torch" in user.run(*request, "--torch", "2.5.1", status=2).stderr
    assert not (user.folder / "new").exists()
    assert user.json(*request, "--as-of", "today")["starts"] == [
        {"script": "train.py", "ok": True, "lacks": []}
    ]
    assert (user.folder / "new/bin/python").is_symlink()


def test_the_newest_apptainer_module_comes_before_any_singularity():
    others = ["apptainer-tools/9", "openmpi/singularity/4", "singularity/3.8", "tools/SingularityCE/4.1.0"]
    assert container_module([*others, "apptainer/1.10.1", "apptainer/1.4"]) == "apptainer/1.10.1"
    assert container_module(others) == "tools/SingularityCE/4.1.0"
    assert container_module(others[:2]) is None
