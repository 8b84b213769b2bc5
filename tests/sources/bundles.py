"""A bundle of one source, with no wheels."""

from orchestrator.bundles.contents import ANY_ADDRESS
from orchestrator.bundles.writing import write_bundle
from orchestrator.config.recipe import Recipe
from orchestrator.config.request import Request
from orchestrator.model.graph import Graph, SourceBuild
from orchestrator.model.project import Project
from orchestrator.payload.records.inputs import Key


def bundle_of(source, target):
    project = Project(recipe=Recipe(name="one"), source=source, uses_torch=False)
    unbuilt = {"key": Key({}, [], False), "entry": "", "check_digest": ""}
    node = SourceBuild(name="one", version="", request=Request(), project=project, **unbuilt)
    write_bundle(target, Graph(nodes=[node]), {"one": ANY_ADDRESS}, [])
