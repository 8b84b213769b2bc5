"""What no install file lists: the project's texts propose, and its imports are the evidence."""

import json
import re
import shlex
from pathlib import Path

import pytest

from orchestrator.config.request import Request
from orchestrator.config.site import Network
from orchestrator.errors import InputError
from orchestrator.model.facts import EnvFacts, Torch
from orchestrator.projects import fitting
from orchestrator.projects.additions import take_back
from orchestrator.projects.gathering import Gathering
from orchestrator.projects.listing import Listed, Listing, shown
from tests.faults.envs import wheel
from tests.papers.lookalikes import HOST, git, write
from tests.resolving.world import Code, Lab

PURE = "from setuptools import setup\nsetup(name={!r})\n"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "paper").mkdir()
    monkeypatch.chdir(tmp_path / "paper")


def gather(files, may_fetch=False, **options):
    write(Path.cwd(), files)
    request = Request(**{"what": "", "project": str(Path.cwd()), **options})
    return Gathering(request, Network(), may_fetch, print, Listing()).gather()


def added(listing):
    """Return each addition with its place. The project's folder is written as a dot."""
    additions = [each for each in listing.requirements if each.asked_by != "file"]
    return {each.what.replace(str(Path.cwd()), "."): each.place for each in additions}


def fitted(listing, cuda="13.0", **packages):
    paths = {name: str(Path("../env").absolute()) for name in ("python", "prefix", "site_packages")}
    torch = Torch(version="2.9.0", cuda=cuda, folder="", identity="")
    about = {"version": "3.11.2", "abi": "cp311", "is_private": True, "libstdcxx": "", "torch": torch}
    installed = {name.replace("_", "-"): version for name, version in packages.items()}
    wanted, findings = fitting.fit(listing, EnvFacts(**paths, **about, packages=installed))
    return [each.what for each in wanted], findings


def readme(*lines):
    return "# Toy\n\n## Installation\n\n```bash\n" + "\n".join(lines) + "\n```\n"


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (['pip install termcolor "tabulate<0.9"'], ["termcolor", "tabulate<0.9"]),
        (["$ python3 -m pip install -U lab-a \\", "    lab-b>=2  # two"], ["lab-a", "lab-b>=2"]),
        (["FORCE=1 uv pip install --no-binary x --target y lab-a > log 2>&1"], ["lab-a"]),
        (["conda install -y -c lab -n toy scipy=1.9 unknown pytorch cudatoolkit=11"], ["scipy==1.9.*"]),
        (["pip install -U pip poetry torch==1.9 torchvision==0.10+cu111 argparse toy"], ["torchvision"]),
        (["pip install sklearn"], ["scikit-learn"]),
        (["pip install six $MORE ${X}y <name> /etc/passwd ../outside dist/*.whl git+file:///etc"], ["six"]),
        (["# On macOS", "pip install lab-a", "# On Linux", "pip install lab-b"], ["lab-b"]),
        (["pip install lab-a==1  # CUDA 11", "pip install lab-a==2  # CUDA 12"], ["lab-a==1"]),
        (["pip install six", "pip install lab-a  # optional"], ["six"]),
        ([f"pip install git+{HOST}lab/fast-ops.git@v1"], [f"git+{HOST}lab/fast-ops.git@v1"]),
        ([f"pip install fast-ops @ git+{HOST}lab/x"], [f"fast-ops @ git+{HOST}lab/x"]),
        (
            [
                f"git clone {HOST}lab/fast-ops x && cd x",
                "git checkout 1a2b",
                "cd py",
                "python setup.py install",
            ],
            [f"git+{HOST}lab/fast-ops@1a2b#subdirectory=py"],
        ),
        (
            ["git clone -b v2 git@github.com:lab/fast_ops.git", "pip install -e fast_ops"],
            ["git+https://github.com/lab/fast_ops.git@v2"],
        ),
        ([f"git clone {HOST}lab/toy", "cd toy", "pip install -e . six"], ["six"]),
        ([f"pip install six git+{HOST}lab/viewer"], ["six"]),
        (["(cd third/inner && python setup.py develop)", "pip install six"], ["./third/inner", "six"]),
    ],
)
def test_the_readmes_install_steps_are_added(lines, expected):
    files = {
        "README.md": readme(*lines),
        "code/later.py": "def run():\n    import fast_ops, inner_code\n",
        "third/inner/setup.py": PURE.format("inner"),
        "third/inner/inner_code/__init__.py": "",
    }
    assert list(added(gather(files))) == expected


@pytest.mark.parametrize(
    ("name", "text", "line"),
    [
        ("README.md", "Run `pip install lab-a` first.", 1),
        ("README.md", "## Installation\n#### Tested on Ubuntu\n`pip install lab-a`", 3),
        ("README.md", "## Setup\nInstall these with `pip install`:\n\n    'lab-a'\n", 4),
        ("README.rst", "Toy\n===\n\nInstall\n-------\n\n.. code-block:: bash\n\n   pip install lab-a\n", 9),
        ("docs/INSTALL.md", "# Steps\n## First\n1. Run\n   ```\n   pip install lab-a\n   ```\n", 5),
        ("Dockerfile", "FROM x\nRUN apt-get install -y git && \\\n# why\n  pip3 install lab-a\n", 2),
        ("scripts/install.sh", "set -e\npip install lab-a\nif x; then\n  pip install lab-b\nfi\n", 2),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_every_kind_of_text_is_read_as_people_save_it(name, text, line, encoding):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert added(gather({})) == {"lab-a": f"{name}:{line}"}


def test_other_lines_count_only_where_an_entry_point_needs_them():
    text = "# Toy\n## Data\n`pip install lab-a lab-b`\n## Install on Windows\n`pip install lab-c`\n"
    text += "## Install\n<!--\npip install lab-d\n-->\n**Optional: speed**\n\nIt helps.\n\n    pip install lab-e\n"
    script = "import lab_a, lab_c, lab_d, lab_f\ntry:\n    import lab_e\nexcept ImportError:\n    pass\n"
    files = {"README.md": text, "Dockerfile": "RUN pip install lab-f==2 lab-g", "requirements.txt": "six"}

    listing = gather({**files, "train.py": script})

    assert added(listing) == {"lab-a": "README.md:3", "lab-f==2": "Dockerfile:1"}
    assert (
        "names lab-b (README.md:3), lab-e (README.md:14), lab-g (Dockerfile:1)" in listing.findings[0].found
    )


def test_a_demos_requirements_give_the_pins_of_what_its_script_imports():
    text = "# Toy\n## Demo\n```\npip install -r demo/requirements.txt\npython demo/app.py\n```\n"
    files = {"README.md": text, "demo/requirements.txt": "gradio<4\nlab-a", "demo/app.py": "import gradio"}
    assert added(gather({**files, "requirements.txt": "six"})) == {"gradio<4": "demo/requirements.txt:1"}


def test_a_step_that_cannot_be_taken_is_named():
    listing = gather(
        {"README.md": readme("conda install ffmpeg gxx python=3.9", "pip install six lab-${CUDA}")}
    )
    assert listing.findings[0].found.endswith("cannot take ffmpeg (README.md:6), lab-${CUDA} (README.md:7)")


def test_a_conda_package_that_an_import_adds_is_not_said_to_be_condas_alone():
    files = {"environment.yml": "dependencies: [opt_einsum, p7zip]", "train.py": "import opt_einsum"}
    wanted, findings = fitted(gather(files))
    assert wanted == ["opt-einsum"]
    assert [each.found for each in findings] == ["environment.yml:1: only conda can install p7zip"]


def test_a_script_that_the_readme_runs_is_a_step_and_a_task_is_not():
    pixi = '[project]\nname = "toy"\n[pypi-dependencies]\nsix = "*"\n[tasks]\nx = "python -m pip install twine"\n'
    listing = gather({"README.md": readme("bash env.sh"), "env.sh": "pip install lab-a", "pixi.toml": pixi})
    assert [each.name for each in listing.requirements] == ["six", "lab-a"]
    assert "twine (pixi.toml:6)" in listing.findings[-1].found


def test_a_repository_is_taken_for_an_import_that_nothing_else_explains():
    files = {"README.md": readme(f"pip install git+{HOST}lab/gradual"), "train.py": "import warmup"}
    assert list(added(gather(files))) == [f"git+{HOST}lab/gradual"]


def test_a_renamed_copy_of_a_project_does_not_install_the_original():
    text = readme(f"git clone --depth 1 {HOST}lab/original.git", "cd original", "pip install .")
    assert not added(gather({"README.md": text, "setup.py": PURE.format("x"), "train.py": "import unknown"}))


def test_the_readme_gives_the_projects_extras_and_the_address_of_a_bare_name():
    text = readme('pip install -e ".[train,dev]"', f"pip install git+{HOST}lab/timm", "pip install six==1")
    files = {"README.md": text, "setup.py": PURE.format("toy"), "requirements.txt": "timm\nsix==2"}
    listing = gather({**files, "train.py": "import timm"})
    assert added(listing) == {f"git+{HOST}lab/timm": "README.md:7"}
    assert [each.extras for each in listing.requirements if each.name == "toy"] == [("train",)]


def test_only_well_known_imports_are_added_and_only_those_that_a_start_needs():
    script = "import os, six, cv2, unheard_of, tqdm\nfrom google import protobuf\nimport helper\n"
    script += "from torch.utils.tensorboard import SummaryWriter\ndef later():\n    import scipy, pandas\n"
    files = {
        "requirements.txt": "six\nopencv-contrib-python\n./part",
        "part/setup.py": "from setuptools import setup\nsetup(name='part', install_requires=['tqdm<4'])",
        "README.md": "## Dependencies\n* `pandas`: tested on 1.0\n* `seaborn`\n* `unheard_of`\n",
        "train.py": script,
        "helper.py": "\nimport yaml",
    }
    assert added(gather(files)) == {
        "protobuf": "train.py:2",
        "tensorboard": "train.py:4",
        "pyyaml": "helper.py:2",
        "pandas": "README.md:2",
    }


def test_the_projects_own_code_wins_over_the_table():
    files = {"third/fork/setup.py": PURE.format("timm"), "third/fork/src/timm/__init__.py": ""}
    files.update(
        {"lib/datasets/__init__.py": "", "requirements.txt": "six", "train.py": "import timm, datasets"}
    )
    assert added(gather(files)) == {"./third/fork": "train.py:1"}


def test_the_command_line_replaces_or_skips_an_addition():
    files = {"README.md": readme("pip install lab-a lab-b"), "train.py": "import cv2, yaml"}
    assert list(added(gather(files, what="opencv-python", skip=["lab-a", "PyYAML"]))) == ["lab-b"]


def test_additions_suit_the_env():
    write(Path("../env"), {"yaml/__init__.py": ""})
    files = {"requirements.txt": "six", "Dockerfile": "RUN pip install spconv-cu102"}
    listing = gather({**files, "train.py": "import cv2, yaml, spconv, cupy"})
    assert fitted(listing, "12.1", opencv_python="4")[0] == ["six", "spconv-cu121", "cupy-cuda12x"]


def test_an_addition_gives_way_to_what_a_dependency_brings(tmp_path):
    lab = Lab(tmp_path)
    lab.wheels = {"top": ["1", "opencv-python"], "opencv-python": ["4"], "opencv-python-headless": ["4"]}
    lab.codes = {"fvcore": Code(version="2"), "model": Code(requires=["fvcore<2"])}
    for name, asker in [("opencv-python-headless", "top"), ("fvcore", "model")]:
        listing = Listing(requirements=[Listed("train.py:1", name, asked_by="import")])
        assert not take_back(listing, lab.resolve(lines=[name]).graph, has_failed=False)
        assert take_back(listing, lab.resolve(lines=[asker, name]).graph, has_failed=asker == "model")
        assert not listing.requirements


@pytest.mark.parametrize(
    "files",
    [
        {"requirements.txt": "clip"},
        {"environment.yml": "dependencies:\n- pip:\n  - clip==1.0\n  - install==1.3.5"},
        {"README.md": readme("pip install clip")},
        {"README.md": "# Toy", "train.py": "import clip"},
    ],
)
def test_a_name_that_is_another_project_on_the_index_is_never_installed(files):
    listing = gather(files)
    listing.findings.clear()
    wanted, [finding] = fitted(listing)
    assert wanted == [] and finding.level == "warning"
    assert "comes from a repository" in finding.found and "not OpenAI's CLIP" in finding.found
    assert finding.fix.endswith("--with git+https://github.com/openai/CLIP")
    assert fitted(listing, clip="1.0") == ([], [])
    assert not gather({}, what=finding.fix.split()[-1]).without_source


def test_such_a_name_comes_from_the_address_that_any_text_gives():
    listing = gather(
        {"requirements.txt": "clip==1.0", "Dockerfile": f"RUN pip install git+{HOST}lab/CLIP.git"}
    )
    assert fitted(listing) == ([f"git+{HOST}lab/CLIP.git"], [])


def test_any_name_that_the_project_holds_or_gives_an_address_for_is_not_taken_from_the_index():
    files = {
        "third/a/setup.py": PURE.format("lab-a"),
        "third/a/code_a/__init__.py": "",
        "train.py": "import lab_b",
    }
    files.update(
        {"requirements.txt": "lab-a==0.0.0\nlab-b==1", "README.md": readme(f"pip install git+{HOST}x/lab-b")}
    )
    assert added(gather(files)) == {"./third/a": "requirements.txt:1", f"git+{HOST}x/lab-b": "README.md:6"}


def test_an_import_name_in_an_install_file_means_its_package():
    assert fitted(gather({"requirements.txt": "sklearn==0.0\nPIL"}))[0] == ["scikit-learn", "pillow"]


@pytest.mark.parametrize(
    ("line", "variable"),
    [
        ("pip install lab-a scipy -f URL", "PIP_FIND_LINKS"),
        ("pip install -i URL lab-a scipy", "PIP_INDEX_URL"),
        ("pip install --extra-index-url=URL lab-a scipy", "PIP_EXTRA_INDEX_URL"),
        ("PIP_INDEX_URL=URL pip install lab-a scipy", "PIP_INDEX_URL"),
        ("export PIP_INDEX_URL=URL; pip install lab-a scipy", "PIP_INDEX_URL"),
        ("pip config set global.index-url URL; pip install lab-a scipy", "PIP_INDEX_URL"),
    ],
)
def test_a_texts_index_is_not_followed_and_its_names_are_not_taken_from_another(line, variable):
    listing = gather({"README.md": readme(re.sub(r"\bURL", HOST, line))})
    assert list(added(listing)) == ["scipy"] and not listing.pip_options
    assert listing.findings[0].fix.endswith(f"{variable}={HOST} hpcbuild setup --with lab-a")


WINDOWS = "dependencies:\n  - vs2015_runtime=14.2=h7654321_0\nprefix: C:\\envs\\toy\n"
CONDA = "dependencies: [six]"


@pytest.mark.parametrize(
    ("files", "chosen"),
    [
        ({"environment.yaml": WINDOWS}, ["requirements.txt"]),
        ({"requirements_mac.txt": "a", "requirements-cpu.txt": "a"}, ["requirements.txt"]),
        (
            {"env.yml": CONDA, "README.md": "Install with `pip install -r requirements.txt`."},
            ["requirements.txt"],
        ),
        ({"env.yml": CONDA, "README.md": "See [the list](env.yml)."}, ["env.yml"]),
        ({"environment.yml": CONDA, "README.md": readme("conda env create")}, ["environment.yml"]),
        (
            {
                "env.yml": CONDA,
                "README.md": readme("conda env create -f env.yml", "pip install -r requirements.txt"),
            },
            ["env.yml", "requirements.txt"],
        ),
        (
            {
                "env.yml": CONDA,
                "README.md": readme("mamba env create -f env.yml", "# or", "pip install -r requirements.txt"),
            },
            ["env.yml"],
        ),
        (
            {
                "a/cu11.txt": "a",
                "a/cu12.txt": "b",
                "README.md": readme(
                    "pip install -r requirements.txt -r a/cu11.txt", "pip install -r a/cu12.txt"
                ),
            },
            ["requirements.txt", "a/cu11.txt"],
        ),
        (
            {"ui/more.txt": "a", "README.md": "# Toy\n## Demo\n`pip install -r ui/more.txt`"},
            ["requirements.txt"],
        ),
    ],
)
def test_the_install_file_is_the_one_that_the_project_means_here(files, chosen):
    assert list(map(shown, gather({"requirements.txt": "six", **files}).files)) == chosen


def test_only_the_user_can_choose_where_nothing_tells():
    with pytest.raises(InputError, match=r"several install files: env\.yml, requirements\.txt"):
        gather({"requirements.txt": "six", "env.yml": CONDA, "README.md": "# Toy"})


def test_a_submodule_with_plain_python_files_is_fetched_if_it_is_imported(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_ALLOW_PROTOCOL", "file")
    git(Path.cwd(), "init")
    for name in ("lib", "viewer"):
        origin = write(tmp_path / name, {f"{name}_helper.py": "import yaml"})
        for words in (["init"], ["add", "."], ["commit", "-m", "Start"]):
            git(origin, *words)
        git(Path.cwd(), "submodule", "add", origin.as_uri(), name)
    git(Path.cwd(), "commit", "-m", "Start")
    git(Path.cwd(), "submodule", "deinit", "--all")
    files = {"requirements.txt": "six", "train.py": "from lib.lib_helper import *"}

    assert "imports the submodule lib" in gather(files).findings[0].found
    listing = gather(files, may_fetch=True)

    assert listing.fetched_submodules == ["lib"] and added(listing) == {"pyyaml": "lib/lib_helper.py:1"}


def test_additions_are_shown_with_their_lines_and_no_line_is_run(user, offline_forge):
    for name, module in [("termcolor", "termcolor"), ("pyyaml", "yaml"), ("lab_a", "lab_a")]:
        wheel(offline_forge.releases, name, 1, {f"{module}.py": ""})
    text = readme("pip install termcolor $(touch ran) `touch ran`; touch ran", "pip install lab-a -f /own")
    project = write(user.folder / "paper", {"README.md": text, "train.py": "import termcolor\nimport yaml"})

    done = user.run("setup", "--json", cwd=project)

    assert "termcolor 1 (README.md:6)" in done.stderr and "pyyaml 1 (train.py:2 imports yaml)" in done.stderr
    assert json.loads(done.stdout)["adds"] == [
        {"name": "termcolor", "place": "README.md:6", "imports": None},
        {"name": "pyyaml", "place": "train.py:2", "imports": "yaml"},
    ]
    assert "train.py:2 imports yaml" in user.run("why", "pyyaml").stdout
    assert not list(user.folder.rglob("ran"))

    variable, _, *words = shlex.split(re.search("trust that address: (.*)", done.stderr)[1])
    assert variable == "PIP_FIND_LINKS=/own"
    user.run(*words, cwd=project)
    user.python("import lab_a, termcolor, yaml")


def test_a_pin_in_any_sentence_of_the_readme_holds_for_an_import():
    text = "# Toy\n\n## Results\n\nThis is based on [`timm==0.4.5`](x), and is faster than `scipy==1.2`.\n"
    assert added(gather({"README.md": text, "train.py": "import timm"})) == {"timm==0.4.5": "README.md:5"}


@pytest.mark.parametrize(
    ("heading", "sentence", "wanted"),
    [
        ("Installation", "Get [Timm](x). It is tested with CUDA 10.0 and Timm v0.4.", "timm==0.4.*"),
        ("Requirements", "- timm 0.4.12", "timm==0.4.12.*"),
        ("Requirements", "- timm 0.4+", "timm"),
        ("Requirements", "- timm 0.4.12 or later", "timm"),
        ("Requirements", "- timm 0.4.x", "timm"),
        ("Requirements", "- timm 0.4-0.6", "timm"),
        ("Results", "It is faster than timm 0.4.", "timm"),
    ],
)
def test_the_version_that_the_install_instructions_name_in_words_holds(heading, sentence, wanted):
    files = {"README.md": f"# Toy\n\n## {heading}\n\n{sentence}\n", "train.py": "import timm"}
    assert list(added(gather(files))) == [wanted]


def test_an_install_file_that_was_not_chosen_names_what_an_import_needs():
    files = {"environment.yml": "dependencies:\n- python", "README.md": readme("conda env create")}
    files.update({"requirements.txt": "lab_ops\nunused\nscipy==1.2", "train.py": "import lab_ops, scipy"})
    assert added(gather(files)) == {"lab-ops": "requirements.txt:1", "scipy": "train.py:1"}
