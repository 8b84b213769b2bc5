"""Variables that choose what is built: the user's choice holds, and hpcbuild sets none that it cannot vouch for."""

import json
import re

from orchestrator.config.catalog import find_recipe
from orchestrator.home import Home
from tests.beds.researcher import NO_GPU

SETUP = """
import os
from setuptools import setup

REBUILD = int(os.environ.get("MYOPS_FORCE_BUILD", "0"))
DOWNLOADS = "a.whl" if os.getenv("OTHER_FORCE_BUILD", "0") == "1" else None
seen = [os.environ.get(name) for name in ("TCNN_HALF_PRECISION", "FAST", "NO_CUDA", "OTHER_FORCE_BUILD")]
open("myops.py", "w").write(f"seen = {seen}")
setup(name="myops", version="1", py_modules=["myops"])
"""
RECIPE = "switches: [TCNN_HALF_PRECISION]\nenv: {FAST: '1'}\nunset_env: [NO_CUDA]\n"


def test_an_exported_variable_that_a_recipe_knows_is_used_or_named(user):
    folder = user.write("myops/setup.py", SETUP).parent
    recipe = user.write("myops.yaml", RECIPE)
    exported = {"TCNN_HALF_PRECISION": "0", "FAST": "0", "NO_CUDA": "1"}

    done = user.run("submit", folder, "--recipe", recipe, *NO_GPU, env=exported)

    assert user.python("import myops; print(myops.seen)") == "['0', '1', None, '1']"
    assert re.findall(r"(\w+) is exported, but", done.stdout + done.stderr) == ["FAST", "NO_CUDA"]
    # `sync` repeats this request, in a shell that has exported nothing.
    (record,) = user.env.glob("lib/*/site-packages/myops-*/hpcbuild.json")
    assert json.loads(record.read_text())["request"]["set"] == {"TCNN_HALF_PRECISION": "0"}


def test_the_precision_of_tiny_cuda_nn_is_the_users_choice():
    recipe = find_recipe(Home.from_environment(), "tiny-cuda-nn")
    assert "TCNN_HALF_PRECISION" in recipe.switches and not recipe.unset_env
