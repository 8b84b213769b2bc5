"""From a fresh clone to a running script, through Slurm, as the unprivileged user, on nodes with no network."""

import json
import re

import pytest

from tests.beds.researcher import contents
from tests.papers import lookalikes
from tests.papers.lookalikes import Forge


@pytest.fixture
def forge(researcher):
    researcher.env = researcher.new_env("splat", torch=True)
    researcher.use_fake_gpus()
    return Forge(researcher)


def set_up_and_run(user, clone, *words):
    done = user.run("setup", *words, "--json", cwd=clone)
    print(done.stderr)
    run = json.loads(done.stdout)
    assert (run["state"], len(run["jobs"]), run["gpu_checked"]) == ("installed", 1, True)
    script = user.shell(user.env / "bin/python", "-B", "train.py", cwd=clone)
    assert script.stdout == "it runs\n", script.stderr
    return {each["name"]: each["how"] for each in run["packages"]}, done.stderr


def test_gaussian_splatting(forge, researcher):
    clone, before = forge.clone(lookalikes.gaussian_splatting(forge)), contents(researcher.env)

    how, said = set_up_and_run(researcher, clone)

    built = dict.fromkeys(["diff-gaussian-rasterization", "simple-knn"], "built")
    assert how == {**built, "tqdm": "index", "torch": "present"}
    assert "project  environment.yml, and 2 submodules (fetched now)" in said
    assert "builds   diff-gaussian-rasterization, simple-knn for A100 (sm_80), A40 (sm_86)" in said
    assert "environment.yml:11 asks for torch==1.12.1, and the env has torch 2.14.1" in said
    assert not any((clone / "SIBR_viewers").iterdir())
    researcher.run("rollback")
    assert contents(researcher.env) == before


@pytest.mark.parametrize(
    "paper",
    [
        "grounding_dino",
        *(
            pytest.param(name, marks=pytest.mark.slow)
            for name in ("four_d_gaussians", "neuralangelo", "threestudio", "caduceus", "h_net", "pointcept")
        ),
    ],
)
def test_one_command_and_one_job(forge, researcher, paper):
    clone = forge.clone(getattr(lookalikes, paper)(forge))
    how, _ = set_up_and_run(researcher, clone)
    assert {"built", "editable"} & set(how.values())
    assert researcher.run("sync").stdout == ""


def test_pixis_tasks_give_what_the_code_imports(forge, researcher):
    how, said = set_up_and_run(researcher, forge.clone(lookalikes.nerfstudio(forge)))
    assert how["studio"] == "editable" and "pixi run --as-is" in said
    assert re.search(r"adds +grid-nn \S+ \(pixi.toml:7\)", said)


def test_a_shell_script_gives_what_the_code_imports_and_is_not_run(forge, researcher):
    _, said = set_up_and_run(researcher, forge.clone(lookalikes.trellis(forge)))
    assert re.search(r"easydict \S+ \(setup.sh:4\)", said) and re.search(
        r"octree-rast \S+ \(setup.sh:9\)", said
    )
    assert not (researcher.cluster.home / "setup-sh-has-run").exists()
