"""`Env`, through which the login side reaches the user's env."""

import sys

from orchestrator.env import Env
from orchestrator.probe.env import borrowed_dirs, cpp_extension_text, probe_env
from tests.beds import stacks


def test_python_gets_the_given_variables_and_nothing_from_the_current_folder(tmp_path, monkeypatch):
    (tmp_path / "json.py").write_text("raise SystemExit(1)")
    monkeypatch.chdir(tmp_path)
    code = "import json, os; print(os.environ['GIVEN'], 'HPCBUILD_HOME' in os.environ)"
    done = Env(sys.executable).run_python(["-c", code], variables={"GIVEN": "yes"}, timeout=60)
    assert (done.status, done.stdout) == (0, "yes False\n")


def test_of_two_copies_of_a_package_the_first_counts(tmp_path):
    for folder, version in (("own", "2"), ("lent", "1")):
        metadata = tmp_path / folder / f"My_Ops-{version}.dist-info"
        metadata.mkdir(parents=True)
        (metadata / "METADATA").write_text(f"Name: My_Ops\nRequires-Dist: numpy>={version}\n")
    env = Env(sys.executable)
    found = env.distributions([str(tmp_path / folder) for folder in ("absent", "own", "lent")])["my-ops"]
    assert (found.version, env.requirements(found.metadata)) == ("2", ["numpy>=2"])


def test_the_files_of_a_real_torch_are_read():
    facts = probe_env(stacks.torch_env() / "bin/python")
    assert "class BuildExtension" in cpp_extension_text(facts, facts.torch)
    assert any(
        folder.endswith("/cudnn/include") for folder in borrowed_dirs(facts, facts.torch.cuda, "include")
    )
