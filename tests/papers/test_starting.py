"""`setup` succeeds only if the project starts."""

import json
import re
import shlex
import shutil

import pytest

from orchestrator.config.request import Request
from orchestrator.model.facts import EnvFacts, Torch
from orchestrator.payload.records.starts import EntryPoint, Failure, Start, Starts
from orchestrator.starts import advice
from tests.beds.machine import SYSTEM_PYTHON, sh
from tests.beds.researcher import NO_GPU, contents, site_packages
from tests.faults.envs import wheel
from tests.papers.lookalikes import MODULE, write


def pip_install(user, *words):
    done = user.shell(user.env / "bin/python", "-m", "pip", "install", "--no-compile", *words)
    assert done.returncode == 0, done.stderr


def starts(user, project, script="train.py"):
    return user.shell(user.env / "bin/python", "-B", script, cwd=project).returncode == 0


def test_the_main_script_decides_and_each_is_reported(user, offline_forge):
    wheel(offline_forge.releases, "helper", 1, {"helper.py": "def fit(): pass"})
    files = {
        "requirements.txt": "helper\n",
        "README.md": "```\npython train.py\npython tools/to_blender.py\n```\n",
        "train.py": "import helper, lab_secret\nopen('trained', 'w')\n",
        "tools/to_blender.py": "import blender_thing\n",
    }
    project = write(user.folder / "paper", files)
    before = contents(user.env)

    refused = user.run("setup", project, "--json", status=1)

    document = json.loads(refused.stdout)
    assert document["cause"] == "project-does-not-start" and "train.py:1: import lab_secret" in refused.stderr
    assert document["starts"][0] == {"script": "train.py", "ok": False, "lacks": ["lab_secret"]}
    assert contents(user.env) == before and not list(user.home.glob("runs/*"))

    wheel(offline_forge.releases, "labtools", 1, {"lab_secret.py": ""})
    done = user.run("setup", project, "--with", "labtools", "--json")

    assert "starts   train.py; not tools/to_blender.py, which needs blender_thing" in done.stderr
    assert [each["ok"] for each in json.loads(done.stdout)["starts"]] == [True, False]
    assert not (project / "trained").exists() and starts(user, project)

    named = ["setup", project, "--entry", "train.py", "--entry", "tools/to_blender.py"]
    assert "--entry train.py." in user.run(*named, status=1).stdout
    assert user.json(*named, "--no-start-check")["starts"] == []


def test_with_nothing_to_install_the_scripts_are_still_tried_also_from_a_manifest(user, offline_forge):
    write(user.folder / "paper", {"requirements.txt": "", "train.py": "", "view.py": "import blender_thing"})
    entry = "packages:\n- {project: paper, envs: ./env, entries: view.py%s}\n"
    said = user.run("sync", user.write("lab.yaml", entry % ""), status=1)
    assert "view.py would not start" in said.stdout + said.stderr
    assert "starts   train.py; not view.py" in user.run("setup", "paper").stdout
    write(user.folder / "paper", {"requirements.txt": "pip"})
    user.run("sync", user.write("lab.yaml", entry % ", start_check: no"))


def test_packages_that_were_already_there_are_held_to_it_and_cured(user, offline_forge):
    for version in ("1.26", "2.1"):
        wheel(offline_forge.releases, "numpy", version, {"numpy.py": f"__version__ = '{version}'"})
    refusal = "if numpy.__version__ > '2': raise ImportError('numpy.core.multiarray failed to import')"
    wheel(offline_forge.releases, "vision", 4, {"vision.py": f"import numpy\n{refusal}"}, ["numpy"])
    wheel(offline_forge.releases, "hub", "0.25", {"hub.py": "def cached_download(): pass"})
    wheel(offline_forge.releases, "hub", "0.26", {"hub.py": ""})
    wheel(offline_forge.releases, "diffuse", 1, {"diffuse.py": "from hub import cached_download"}, ["hub"])
    project = write(user.folder / "paper", {"requirements.txt": "vision==4\ndiffuse==1\n"})
    write(project, {"train.py": "import vision\nimport diffuse\n"})
    pip_install(user, "-r", project / "requirements.txt")
    assert not starts(user, project)

    said = user.run("setup", project).stdout

    assert "numpy 2.1 to 1.26" in said and "hub 0.26 to 0.25" in said and starts(user, project)
    assert "starts   train.py" in user.run("setup", project).stdout


def test_a_cure_never_goes_against_a_pin(user, offline_forge):
    wheel(offline_forge.releases, "hub", "0.25", {"hub.py": "def cached_download(): pass"})
    wheel(offline_forge.releases, "hub", "0.26", {"hub.py": ""})
    files = {"requirements.txt": "hub==0.26\n", "train.py": "from hub import cached_download\n"}
    project = write(user.folder / "paper", files)

    assert "--with hub==VERSION" in user.run("setup", project, status=1).stdout
    user.run("setup", project, "--with", "hub==0.25")
    assert starts(user, project)


def test_files_that_a_purge_took_are_put_back(user, offline_forge):
    wheel(offline_forge.releases, "colour", 2, {"colour/__init__.py": "def paint(): pass"}, ["base"])
    wheel(offline_forge.releases, "base", 1, {"base/__init__.py": "", "base/table.json": "{}"})
    wheel(offline_forge.releases, "edited", 1, {"edited.py": ""})
    files = {"requirements.txt": "colour\nedited\n", "train.py": "from colour import paint\n"}
    project, site = write(user.folder / "paper", files), site_packages(user.env)
    pip_install(user, "-r", project / "requirements.txt")
    wheel(offline_forge.releases, "base", 2, {"base/__init__.py": ""})
    (site / "colour/__init__.py").unlink()
    (site / "base/table.json").unlink()
    (site / "edited.py").write_text("MINE = 1")

    said = user.run("setup", project).stdout

    assert "base 1 has lost 1 file, such as base/table.json" in said and starts(user, project)
    assert (site / "base/table.json").exists() and (site / "edited.py").read_text() == "MINE = 1"


def test_a_purged_release_that_has_no_wheel_comes_from_the_store(user, offline_forge):
    setup = "from setuptools import setup\nsetup(name='oldlib', version='1', py_modules=['oldlib'])"
    offline_forge.release("oldlib", "1", {"setup.py": setup, "oldlib.py": ""})
    project = write(user.folder / "paper", {"requirements.txt": "oldlib", "train.py": "import oldlib"})
    user.run("setup", project)
    (site_packages(user.env) / "oldlib.py").unlink()

    assert user.json("setup", project)["cached"] and starts(user, project)


def test_a_copy_in_the_user_site_that_hides_a_pin_is_named_before_any_run(user, offline_forge):
    for version in (1, 2):
        wheel(offline_forge.releases, "colour", version, {"colour.py": f"version_{version} = True"})
    project = write(user.folder / "paper", {"requirements.txt": "colour==2\n"})
    write(project, {"train.py": "from colour import version_2"})
    user.variables["PYTHONUSERBASE"] = str(user.folder / "local")
    # A conda env has the user site ahead of its own packages. Here a .pth file puts it there.
    user_site = sh(
        SYSTEM_PYTHON, "-c", "import sys; print('lib/python%d.%d/site-packages' % sys.version_info[:2])"
    )
    user_site = user.folder / "local" / user_site.strip()
    pip_install(user, "--target", user_site, "colour==1")
    hook = f"import os, sys; os.getenv('PYTHONNOUSERSITE') or sys.path.insert(1, {str(user_site)!r})\n"
    (site_packages(user.env) / "as_in_conda.pth").write_text(hook)

    said = user.run("setup", project, status=1).stdout

    assert f"colour 1 in {user_site} would hide the env's 2" in said and not list(user.home.glob("runs/*"))
    name, value = re.search(r"export (\w+)=(\w+)", said).groups()
    user.variables[name] = value
    user.run("setup", project)
    assert starts(user, project)


def test_the_job_proves_what_needs_the_build(user, offline_forge):
    setup = (
        "from setuptools import Extension, find_packages, setup\n"
        "setup(name='toy', packages=find_packages(), ext_modules=[Extension('toy_kernel', ['k.cpp'])])\n"
    )
    files = {
        "requirements.txt": "",
        "net/ops/setup.py": setup,
        "net/ops/k.cpp": re.sub(r"_C\b", "toy_kernel", MODULE % "toy"),
        # find_packages() makes this a top-level package of the wheel, as which it cannot be imported.
        "net/ops/upper/__init__.py": "from ..lower import origin",
        "net/ops/lower/__init__.py": "from toy_kernel import origin",
        "train.py": "import net.ops.upper\nfrom toy_kernel import backward\n",
    }
    project, before = write(user.folder / "paper", files), contents(user.env)

    failed = user.json("setup", project, *NO_GPU, status=1)

    assert (failed["cause"], len(failed["jobs"])) == ("project-does-not-start", 1)
    assert failed["starts"] == [{"script": "train.py", "ok": False, "lacks": ["toy_kernel.backward"]}]
    assert contents(user.env) == before

    write(project, {"train.py": "import net.ops.upper\n"})
    assert user.json("setup", project, *NO_GPU)["starts"][0]["ok"] and starts(user, project)


def test_no_text_of_a_readme_or_an_import_reaches_a_shell(user, offline_forge):
    marker = user.folder / "reached"
    attacks = ["$(touch $M)", "`touch $M`", "; touch $M", "'; touch $M; '", '"; touch $M; "']
    scripts = [f"a{attack}.py" for attack in attacks]
    lines = [f"python {shlex.quote(script)}" for script in scripts if "'" not in script]
    lines += [f"python train.py {attack}" for attack in attacks]
    lines += [f"PYTHONPATH={attack} python -m x{attack}" for attack in attacks]
    imports = "".join(f"importlib.import_module({attack!r})\n" for attack in attacks)
    wheel(offline_forge.releases, "helper", 1, {"helper.py": ""})
    files = {
        "README.md": "```\n" + "\n".join(lines) + "\n```\n",
        "requirements.txt": "helper",
        "train.py": "",
    }
    project = write(
        user.folder / "paper", {**files, **dict.fromkeys(scripts, f"import importlib\n{imports}")}
    )
    user.variables["M"] = str(marker)

    run = user.json("setup", project, "--check", "true", *NO_GPU)

    assert attacks[0] in run["starts"][0]["lacks"] and not marker.exists()
    assert not any("touch" in script.read_text() for script in user.run_folder(run).glob("*.sbatch"))


def test_a_wheel_for_another_cuda_is_named_before_any_run(user, offline_forge):
    user.env = user.new_env("splat", torch=True)
    folder = write(
        user.folder / "c", {"rt.c": "void f(void) {}", "m.c": "void f(void); void PyInit_scan() { f(); }"}
    )
    sh("gcc", "-shared", "-fPIC", "-Wl,-soname,libcudart.so.10.2", "-o", folder / "rt.so", folder / "rt.c")
    sh("gcc", "-shared", "-fPIC", "-o", folder / "scan.so", folder / "m.c", folder / "rt.so")
    made = wheel(
        folder, "scanop", 1, {"scan.so": (folder / "scan.so").read_bytes(), "scanop.py": "import scan"}
    )
    project = write(
        user.folder / "paper", {"requirements.txt": f"./{made.name}\n", "train.py": "import scanop"}
    )
    shutil.copy(made, project)

    said = user.run("setup", project, status=1).stdout

    assert "scanop 1 is built for CUDA 10, and the env's torch for CUDA 13" in said
    assert not list(user.home.glob("runs/*"))


@pytest.mark.parametrize(
    ("failure", "reason", "command"),
    [
        (
            {"lacks": "inspect.getargspec", "packages": ["chumpy"]},
            "chumpy 0.70 is too old for Python 3.11",
            "hpcbuild setup --skip x --site lab --no-gpu-check --create ./paper-env --python 3.10",
        ),
        (
            {"lacks": "torch._six", "owner": "torch"},
            "the project is made for another torch than the env's 2.14.1",
            "hpcbuild setup --skip x --site lab --no-gpu-check --create ./paper-env",
        ),
    ],
)
def test_code_for_another_python_or_torch_gets_the_command_for_a_new_env(
    tmp_path, monkeypatch, failure, reason, command
):
    monkeypatch.chdir(write(tmp_path / "paper", {"train.py": ""}))
    torch = Torch(version="2.14.1", cuda="13.0", folder="", identity="")
    env = EnvFacts.model_construct(version="3.11.2", torch=torch)
    failed = Start(EntryPoint("train.py"), [Failure("a", "", "train.py:1", "ImportError: no", **failure)])
    request = Request(what="", project=str(tmp_path / "paper"), skip=["x"], site="lab", gpu_check=False)

    finding = advice.refusal(Starts([failed]), request, env, {"chumpy": "0.70"})

    assert reason in finding.found and f": {command}\n" in finding.fix
