import pytest

from orchestrator.errors import InputError
from orchestrator.projects import entry_points
from tests.starts.projects import write


def needed(reached):
    return [each for each in reached.imports if not each.optional and each.folder is None]


def required(project, *named):
    return {each.module for each in needed(entry_points.reached(project, named))}


def test_imports_are_followed_through_the_project_with_their_places(tmp_path):
    files = {
        "train.py": "import os\nfrom net import model\n",
        "net/__init__.py": "",
        "net/model.py": "from .layers import Block\n",
        "net/layers.py": "# Layers.\nfrom timm.layers import DropPath, Mlp\n",
        "net/unused.py": "import bpy\n",
    }
    reached = entry_points.reached(write(tmp_path, files))
    found = {(each.module, each.names, each.file.name, each.line) for each in needed(reached)}
    assert found == {("os", (), "train.py", 1), ("timm.layers", ("DropPath", "Mlp"), "layers.py", 2)}
    assert tmp_path / "net/unused.py" not in reached.files


def test_optional_imports_are_told_apart(tmp_path):
    script = """
        try:
            import tried, helper
        except ImportError:
            import fallback
        try:
            import insisted
        except ImportError:
            raise SystemExit("install it")
        if TYPE_CHECKING:
            import typed
        def plot():
            import late
        if __name__ == "__main__":
            import guarded
    """
    reached = entry_points.reached(write(tmp_path, {"train.py": script, "helper.py": "import behind"}))
    assert {each.module for each in needed(reached)} == {"insisted", "guarded"}
    assert {each.module for each in reached.imports if each.optional} == {
        "tried",
        "fallback",
        "late",
        "behind",
    }


@pytest.mark.parametrize(
    "edit",
    [
        "sys.path.append('lib')",
        "BASE = os.path.dirname(os.path.abspath(__file__))\nsys.path.insert(0, os.path.join(BASE, '..', 'lib'))",
        "sys.path += [str(Path(__file__).resolve().parents[1] / 'lib')]",
        "def add(path):\n    sys.path.insert(0, path)\nadd(osp.dirname(__file__) + '/../lib')",
    ],
)
def test_folders_that_the_project_adds_to_the_path_are_searched(tmp_path, edit):
    files = {"tools/run.py": "import _paths, inner", "tools/_paths.py": edit, "lib/inner.py": "import far"}
    assert required(write(tmp_path, files), "tools/run.py") == {"far"}


def test_an_extension_that_is_not_built_is_named_with_its_package(tmp_path):
    files = {
        "train.py": "import ops.nms",
        "ops/__init__.py": "from . import _C",
        "ops/nms.py": "from .cpu import f",
    }
    reached = entry_points.reached(write(tmp_path, files))
    assert {(each.module, each.folder.name) for each in reached.imports} == {
        ("ops._C", "ops"),
        ("ops.cpu", "ops"),
    }


def test_the_self_test_of_an_imported_module_is_optional(tmp_path):
    files = {"train.py": "import util.boxes", "util/boxes.py": "if __name__ == '__main__':\n    import ipdb"}
    assert required(write(tmp_path, files)) == set()


def test_a_folder_of_data_hides_no_package(tmp_path):
    files = {
        "train.py": "import wandb\nfrom datasets import load",
        "wandb/run.log": "",
        "datasets/get.py": "",
    }
    assert required(write(tmp_path, files)) == {"wandb", "datasets"}


def test_a_file_for_another_python_still_gives_its_imports(tmp_path):
    assert required(write(tmp_path, {"train.py": "import a\nfrom b import (c,\n d)\nprint 'x'"})) == {
        "a",
        "b",
    }


def test_top_level_scripts_and_the_package_are_the_entry_points(tmp_path):
    files = {
        "train.py": "import util",
        "util.py": "",
        "setup.py": "",
        "src/net/__init__.py": "",
        "tests/__init__.py": "",
    }
    found = entry_points.find(write(tmp_path, files))
    assert [entry.script for entry in found] == ["train.py", "src/net/__init__.py"]


def test_without_a_script_at_the_top_those_in_folders_come_before_packages(tmp_path):
    guarded = ["tool/train.py", "tool/score.py", "model/layers.py", "tests/run.py"]
    files = dict.fromkeys(guarded, "if __name__ == '__main__':\n    pass")
    found = entry_points.find(write(tmp_path, {**files, "model/__init__.py": "", "tool/options.py": ""}))
    assert {entry.script: entry.is_main for entry in found} == {"tool/score.py": False, "tool/train.py": True}


def test_a_misspelt_entry_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"has no trian\.py") as refusal:
        entry_points.find(write(tmp_path, {"train.py": ""}), ["trian.py"])
    assert "train.py" in refusal.value.fix


@pytest.mark.parametrize(
    ("line", "script", "folder"),
    [
        ("CUDA_VISIBLE_DEVICES=0 python3 -u tools/fit.py --config configs/a.py", "tools/fit.py", "."),
        ("torchrun --nproc_per_node 8 tools/fit.py", "tools/fit.py", "."),
        ("python -m torch.distributed.launch --nproc_per_node=8 tools/fit.py", "tools/fit.py", "."),
        ("python -m tools.fit", "tools/fit.py", "."),
        ("cd tools && python fit.py", "tools/fit.py", "tools"),
        ("python fit.py", "tools/fit.py", "tools"),
        ("GPUS=8 ./tools/many.sh configs/a.py", "tools/fit.py", "."),
        ("sh tools/copying.sh", "tools/fit.py", "."),
        ("python setup.py install && python -m pytest tools/fit.py", "other.py", "."),
    ],
)
def test_the_scripts_that_the_readme_runs_are_the_entry_points(tmp_path, line, script, folder):
    files = dict.fromkeys(["tools/fit.py", "other.py", "setup.py"], "")
    files.update(
        {"README.md": f"```sh\n{line}\n```\n", "tools/many.sh": 'python "$(dirname "$0")"/fit.py $@'}
    )
    files["tools/copying.sh"] = "CODE=fit.py\ncp tools/$CODE $out\n$PYTHON ${out}/${CODE} --fast"
    found = entry_points.find(write(tmp_path, files))
    assert [(entry.script, entry.folder) for entry in found] == [(script, folder)]


@pytest.mark.parametrize(
    ("lines", "scripts"),
    [
        ("CODE=fit.py  # the model\npython $CODE", ["tools/fit.py"]),
        ("export NAME=fit; python ${NAME}.py", ["tools/fit.py"]),
        ("CODE=fit.py\npython $CODE\nCODE=train.py\npython $CODE", ["tools/fit.py", "tools/train.py"]),
        ('python "${1:-train.py}" --fast', ["tools/train.py"]),
        ("for step in train fit; do python tools/$step.py; done", ["tools/train.py"]),
        ("python -m pip install $WHEEL", []),
    ],
)
def test_a_script_behind_a_variable_is_not_hidden_by_one_that_is_named(tmp_path, lines, scripts):
    files = dict.fromkeys(["prepare.py", "tools/fit.py", "tools/train.py"], "")
    files.update({"README.md": "```\npython prepare.py\nsh tools/go.sh\n```", "tools/go.sh": lines})
    assert [entry.script for entry in entry_points.find(write(tmp_path, files))] == ["prepare.py", *scripts]


def test_one_script_is_the_main_one_and_all_that_the_user_names(tmp_path):
    readme = "```\npython prepare.py\npython tools/train_vae.py\npython train_net.py\n```"
    write(tmp_path, {"README.md": readme, "prepare.py": "", "tools/train_vae.py": "", "train_net.py": ""})
    assert [entry.script for entry in entry_points.find(tmp_path) if entry.is_main] == ["train_net.py"]
    assert all(entry.is_main for entry in entry_points.find(tmp_path, ["prepare.py", "tools.train_vae"]))


@pytest.mark.parametrize(
    ("readme", "main"),
    [
        ("The method is in `method.py`.\n```\npython fit.py\n```", "fit.py"),
        ("```\npython method.py\npython tools/sample.py a\npython tools/sample.py b\n```", "tools/sample.py"),
        ("Use `fit.py`. It needs `method.py`, and `method.py` is slow.", "fit.py"),
    ],
)
def test_without_a_telling_name_the_main_script_is_the_one_most_often_run(tmp_path, readme, main):
    write(tmp_path, {"README.md": readme, "method.py": "", "fit.py": "", "tools/sample.py": ""})
    assert [entry.script for entry in entry_points.find(tmp_path) if entry.is_main] == [main]


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("pyproject.toml", "[project.scripts]\ntoy-fit = 'toy.cli:fit'\ntoy-show = 'toy.cli:show'"),
        (
            "setup.py",
            "setup(entry_points={'console_scripts': ['toy-fit=toy.cli:fit', 'toy-show=toy.cli:show']})",
        ),
    ],
)
def test_the_projects_own_commands_lead_to_their_modules_or_to_the_scripts_they_launch(tmp_path, file, text):
    cli = "def fit():\n    run(['python', 'tools/fit.py', '../other.py'])\ndef show(): pass"
    readme = "```\npoetry run toy-fit\ntoy-show a.png\n```"
    write(tmp_path, {file: text, "README.md": readme, "toy/cli.py": cli, "tools/fit.py": "", "other.py": ""})
    assert [entry.script for entry in entry_points.find(tmp_path)] == ["tools/fit.py", "toy/cli.py"]
