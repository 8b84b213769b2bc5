import pytest

from orchestrator.errors import InputError
from orchestrator.projects import entry_points
from tests.starts.projects import write


def required(project, *named):
    return {each.module for each in entry_points.reached(project, named).required}


def test_imports_are_followed_through_the_project_with_their_places(tmp_path):
    files = {
        "train.py": "import os\nfrom net import model\n",
        "net/__init__.py": "",
        "net/model.py": "from .layers import Block\n",
        "net/layers.py": "# Layers.\nfrom timm.layers import DropPath, Mlp\n",
        "net/unused.py": "import bpy\n",
    }
    reached = entry_points.reached(write(tmp_path, files))
    found = {(each.module, each.names, each.file.name, each.line) for each in reached.required}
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
    assert {each.module for each in reached.required} == {"insisted", "guarded"}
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


def test_a_misspelt_entry_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"has no trian\.py") as refusal:
        entry_points.find(write(tmp_path, {"train.py": ""}), ["trian.py"])
    assert "train.py" in refusal.value.fix
