"""Resolving, with its outside world passed in. No test here starts a process."""

import subprocess

import pytest

from orchestrator.errors import HpcbuildError, InputError
from orchestrator.model.graph import Graph, saved
from orchestrator.payload.records.inputs import Observed
from tests.resolving.world import Code, Lab, option


@pytest.fixture
def lab(tmp_path, monkeypatch):
    def refuse(command, **_):
        raise AssertionError(f"resolving started {command}")

    monkeypatch.setattr(subprocess, "Popen", refuse)
    return Lab(tmp_path)


def kinds(resolved):
    assert [finding.found for finding in resolved.findings if finding.level == "error"] == []
    return {node.name: node.kind for node in resolved.graph.nodes}


def edges(resolved):
    return {(each.reason.asker, each.needed_to, each.package) for each in resolved.graph.edges}


def node_of(resolved, name):
    return next(node for node in resolved.graph.nodes if node.name == name)


def test_every_package_has_its_kind_and_its_reasons(lab):
    lab.installed["six"] = "1"
    lab.codes = {
        "ops": Code(["rich>=2", "forked @ git+https://example.org/forked"]),
        "forked": Code(),
        "old": Code(),
    }
    lab.wheels = {"rich": ("2", "pygments"), "pygments": ("3",), "viewer": ("1", "old", "rich")}

    resolved = lab.resolve("/ops", lines=["viewer", "six"])

    built, fetched = dict.fromkeys(lab.codes, "built"), dict.fromkeys(lab.wheels, "index")
    assert kinds(resolved) == {**built, **fetched, "six": "present"}
    assert edges(resolved) == {
        ("", "run", "ops"),
        ("requirements.txt:1", "run", "viewer"),
        ("requirements.txt:2", "run", "six"),
        ("ops", "run", "rich"),
        ("ops", "run", "forked"),
        ("rich", "run", "pygments"),
        ("viewer", "run", "rich"),
        ("viewer", "run", "old"),
    }
    assert {node.name for node in resolved.graph.requested} == {"ops", "viewer", "six"}
    assert {each.reason.requirement for each in resolved.graph.edges_to(node_of(resolved, "rich"))} == {
        "rich>=2",
        "rich",
    }
    assert sorted(lab.questions) == ["forked", "old", "ops"] and lab.choices == 1


def test_the_saved_graph_opens_as_it_was(lab):
    lab.codes, lab.wheels = {"ops": Code(["rich"], ["gen"])}, {"rich": ("2",), "gen": ("1",)}
    graph = lab.resolve("/ops").graph
    document = {"nodes": list(map(saved, graph.nodes)), "edges": [edge.model_dump() for edge in graph.edges]}
    assert Graph.model_validate(document).model_dump() == graph.model_dump()


def test_a_build_comes_after_the_package_that_it_imports(lab):
    lab.codes = {"top": Code(imports=["base"]), "base": Code()}
    resolved = lab.resolve("/top", "/base")
    assert list(kinds(resolved)) == ["base", "top"] and ("top", "build", "base") in edges(resolved)

    lab.codes["base"].imports = ["top"]
    with pytest.raises(HpcbuildError, match="need each other"):
        lab.resolve("/top", "/base")


def test_build_tools_are_pinned_and_one_without_a_wheel_is_built_but_not_installed(lab):
    lab.codes = {"ops": Code(build_requires=["gen", "native"], imports=["numpy"]), "native": Code(["helper"])}
    lab.wheels = {"gen": ("1",), "numpy": ("2",), "helper": ("3",)}

    resolved = lab.resolve("/ops")

    assert kinds(resolved) == {"native": "built", "ops": "built"}
    assert [node.name for node in resolved.graph.change] == ["ops"]
    tools = {(tool.name, tool.version, len(tool.sha256)) for tool in node_of(resolved, "ops").tools}
    assert tools == {("gen", "1", 64), ("numpy", "2", 64), ("helper", "3", 64)}


def test_a_built_tool_that_a_wheel_needs_is_installed_with_its_own_requirements(lab):
    lab.codes = {"ops": Code(["viewer"], ["native"]), "native": Code(["helper"])}
    lab.wheels = {"viewer": ("1", "native"), "helper": ("3",)}
    assert {node.name for node in lab.resolve("/ops").graph.change} == {"ops", "viewer", "native", "helper"}


def test_an_extra_that_another_package_asks_for_brings_its_requirements(lab):
    lab.codes = {"base": Code(['plots; extra == "view"']), "top": Code(["base[view]"])}
    lab.wheels = {"plots": ("1",)}
    assert "plots" not in kinds(lab.resolve("/base"))
    assert ("base", "run", "plots") in edges(lab.resolve("/base", "/top"))


def test_the_toolchain_is_chosen_once_and_no_backend_is_asked_again_for_it(lab):
    lab.codes, lab.chosen = {"one": Code(), "two": Code()}, option("11")
    resolved = lab.resolve("/one", "/two")
    assert [node.key.parts["gcc"] for node in resolved.graph.nodes] == ["11", "11"]
    assert (lab.choices, lab.questions, resolved.facts.toolchain) == (1, ["one", "two"], lab.chosen.toolchain)


def test_a_stored_build_serves_with_no_backend_and_no_pip_until_its_key_changes(lab):
    lab.codes = {"ops": Code()}
    lab.store(*lab.resolve("/ops").graph.nodes, Observed(salt="", is_watched=True))
    lab.questions.clear()
    assert kinds(lab.resolve("/ops")) == {"ops": "store"} and not lab.questions and not lab.pip_calls
    assert kinds(lab.resolve("/ops", force=True)) == {"ops": "built"}

    lab.chosen = option("11")
    resolved = lab.resolve("/ops")
    assert kinds(resolved) == {"ops": "built"}
    assert "gcc changed from 12 to 11" in " ".join(finding.found for finding in resolved.findings)


def test_a_new_release_of_its_own_build_tool_outdates_a_stored_build(lab):
    del lab.installed["pip"]
    lab.codes, lab.wheels = {"ops": Code(build_requires=["gen"])}, {"gen": ("1",), "pip": ("25",)}
    lab.store(*lab.resolve("/ops").graph.nodes, Observed(salt="", is_watched=True))
    lab.wheels["pip"] = ("26",)
    assert kinds(lab.resolve("/ops")) == {"ops": "store"}
    lab.wheels["gen"] = ("2",)
    assert kinds(lab.resolve("/ops")) == {"ops": "built"}


def test_all_sources_that_fail_are_reported_together(lab):
    findings = lab.resolve("/one", "/two").findings
    assert [finding.found for finding in findings] == ["one is gone", "two is gone"]


def test_conflicts_name_who_asked(lab):
    lab.codes = {"base": Code(), "top": Code(["base>=2"])}
    (conflict,) = lab.resolve("/base", "/top").findings
    assert conflict.found == "top requires base>=2, and this run has base 1"
    (refusal,) = lab.resolve(lines=["setuptools", "absent"]).findings
    assert refusal.found.startswith("requirements.txt:2: pip failed")
    with pytest.raises(InputError, match="base is asked for twice"):
        lab.resolve("/base", "/other/base")
