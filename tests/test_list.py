"""`list`, `why` and the disk that `store list` shows."""

import os
import shutil

import pytest

from tests.beds.machine import sh
from tests.beds.researcher import NO_GPU, site_packages
from tests.faults.envs import wheel
from tests.released import saved


def listed(user, *words):
    return {package["name"]: package for package in user.json("list", *words)["packages"]}


def askers(user, name):
    reasons = user.json("why", name)["reasons"]
    return [(each["asked_by"], each["asker"], each["requirement"]) for each in reasons]


def test_a_build_is_listed_with_its_origin_and_is_stale_when_sync_says_so(user):
    origin = user.repository()
    user.run("submit", origin.url, *NO_GPU)
    package = listed(user)["tinykernel"]
    assert (package["how"], package["state"], package["stale"]) == ("built", "ok", False)
    assert package["origin"].endswith(str(origin.folder)) and package["built_for"]["archs"] == [86]
    assert package["revision"] == origin.git("rev-parse", "HEAD")[:7]
    assert askers(user, "TinyKernel") == [("command-line", None, origin.url)]

    origin.release(2)
    (event,) = user.json("sync", "--dry-run")["events"]
    package = listed(user)["tinykernel"]
    assert (package["state"], "; ".join(package["reasons"])) == ("stale", event["detail"])

    (library,) = site_packages(user.env).glob("tinykernel/*.so")
    library.unlink()
    package = listed(user)["tinykernel"]
    assert (package["state"], package["stale"], package["missing"]) == ("damaged", True, [str(library)])
    shown = user.run("list").stdout
    assert "sm_86" in shown and f"tinykernel: it lacks 1 file, first tinykernel/{library.name}" in shown

    usage = {each["kind"]: each for each in user.json("store", "list")["usage"]}
    for kind, folder in (("builds", user.home / "store"), ("mirrors", user.home / "mirrors")):
        blocks = sh("find", folder, "-mindepth", "1", "-printf", r"%b\n").split()
        assert (usage[kind]["files"], usage[kind]["bytes"]) == (len(blocks), 512 * sum(map(int, blocks)))
    assert usage["backups"]["files"] > 0 and "total" in user.run("store", "list").stdout


def test_an_editable_install_is_stale_after_an_edit_of_compiled_code_only(user):
    checkout = user.repository().folder
    user.run("submit", "-e", checkout, *NO_GPU)
    with open(checkout / "tinykernel/__init__.py", "a") as module:
        module.write("EDITED = True\n")
    package = listed(user)["tinykernel"]
    assert (package["how"], package["origin"], package["state"]) == ("editable", str(checkout), "ok")
    with open(next(checkout.rglob("*.cu")), "a") as kernel:
        kernel.write("int edited;\n")
    assert f"hpcbuild submit -e {checkout}" in user.run("list").stdout
    shutil.rmtree(checkout)
    package = listed(user)["tinykernel"]
    assert (package["state"], package["missing"]) == ("damaged", [str(checkout)])


def test_why_follows_packages_up_to_the_line_of_a_file(user):
    wheels = user.folder / "wheels"
    wheels.mkdir()
    wheel(wheels, "top", "1", {"top.py": ""}, ["middle>=2"])
    wheel(wheels, "middle", "2", {"middle.py": ""}, ["leaf", "top"])
    wheel(wheels, "leaf", "3", {"leaf.py": ""})
    later = wheel(wheels, "later", "4", {"later.py": ""}, ["leaf<9"])
    user.write("requirements.txt", "--no-index\n-f wheels\ntop==1\n")
    user.run("submit", "-r", "requirements.txt")
    pip = [user.env / "bin/python", "-m", "pip"]
    sh(*pip, "install", "--no-deps", later)

    assert user.run("why", "leaf").stdout.splitlines() == [
        "leaf 3",
        "  later requires leaf<9",
        "    pip was asked for later, and did not note where",
        "  middle requires leaf",
        "    top requires middle>=2",
        "      requirements.txt:3 asked for top==1",
        "      middle requires top",
    ]
    packages = listed(user)
    assert [packages["leaf"][key] for key in ("how", "origin", "stale")] == [
        "index",
        (wheels / "leaf-3-py3-none-any.whl").as_uri(),
        False,
    ]
    assert [packages["later"][key] for key in ("installer", "state", "stale")] == ["pip", "ok", None]

    sh(*pip, "uninstall", "-y", "middle", "later")
    assert askers(user, "leaf") == []
    assert "Did you mean 'leaf'?" in user.run("why", "laef", status=2).stderr


def test_the_line_of_a_manifest_is_a_reason(user):
    file = wheel(user.folder, "leaf", "3", {"leaf.py": ""})
    manifest = user.write("lab.yaml", f"format: 1\npackages:\n  - {{what: {file}, envs: [./env]}}\n")
    user.run("sync", manifest)
    assert askers(user, "leaf") == [("file", f"{manifest}:3", str(file))]


def test_what_setup_py_develop_installed_is_listed(user):
    user.write("work/my_ops.egg-info/PKG-INFO", "Metadata-Version: 2.1\nName: my-ops\nVersion: 0.3\n")
    (site_packages(user.env) / "my-ops.egg-link").write_text(f"{user.folder / 'work'}\n.")
    package = listed(user)["my-ops"]
    assert (package["version"], package["how"], package["origin"]) == (
        "0.3",
        "editable",
        str(user.folder / "work"),
    )


@pytest.mark.parametrize("release", saved.RELEASES)
def test_the_installs_of_earlier_releases_are_listed(scratch, release):
    user = saved.User(scratch, saved.Release(release))
    user.site("network: {fetch_toolchains: no}\n")
    saved.lay_out(user)
    package = listed(user)["tinykernel"]
    assert [package[key] for key in ("version", "how", "stale", "missing")] == ["2.0", "built", True, []]
    assert package["origin"].endswith("/tinykernel") and package["built_for"]["archs"] == [86]
    assert askers(user, "tinykernel") == [("request", "hpcbuild", f"git+file://{user.folder}/tinykernel")]

    os.rename(user.folder / "tinykernel", user.folder / "moved")
    shutil.rmtree(user.home / "mirrors", ignore_errors=True)
    package = listed(user)["tinykernel"]
    assert package["stale"] is None and package["reasons"][-1].startswith("cannot tell")
