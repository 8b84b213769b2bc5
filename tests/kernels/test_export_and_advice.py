"""A built wheel serves pip too, and the advice for an undeclared import leads to an install."""

import re
import shlex

from tests.beds.researcher import NO_GPU


def project(user, name, code=""):
    user.write(f"{name}/{name}.py", code)
    user.write(f"{name}/setup.py", f"import setuptools; setuptools.setup(name={name!r}, version='1')")
    return user.folder / name


def test_an_exported_wheel_installs_with_the_printed_command(user):
    assert "has nothing that hpcbuild built" in user.run("store", "export", "out", status=2).stderr
    repository = user.repository()
    user.run("submit", repository.url, *NO_GPU)
    assert "Did you mean 'tinykernel'" in user.run("store", "export", "out", "tinykernl", status=2).stderr

    printed = user.run("store", "export", "my wheels").stdout
    assert "(only for sm_86)" in printed
    other, words = user.new_env("other"), shlex.split(printed.rpartition("use ")[2])
    assert user.shell(other / "bin/python", "-m", *words).returncode == 0
    assert user.edition(other) == 1

    repository.release(2)
    user.run("submit", repository.url, *NO_GPU)
    assert "is another build" in user.run("store", "export", "my wheels", status=2).stderr


def test_the_advice_for_an_undeclared_import_works(user):
    helper, needy = project(user, "tiny_helper"), project(user, "needy", "import tiny_helper")
    pip = [user.env / "bin/python", "-m", "pip"]
    user.shell(*pip, "wheel", "--no-build-isolation", "--no-index", "-w", "wheels", helper)
    user.variables.update(PIP_NO_INDEX="1", PIP_FIND_LINKS=str(user.folder / "wheels"))

    failed = user.json("submit", needy, status=1)
    assert failed["cause"] == "import-undeclared"
    user.run(*re.findall("`hpcbuild (.*?)`", failed["fix"])[0].split())
    assert user.json("submit", needy)["packages"][0]["how"] == "store"
