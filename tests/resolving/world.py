"""A world for resolving that lies in dictionaries and one folder."""

from dataclasses import dataclass, field

from packaging.requirements import Requirement

from orchestrator.config.recipe import Recipe
from orchestrator.config.request import Request
from orchestrator.config.site import Site, Stack
from orchestrator.errors import HpcbuildError
from orchestrator.model.facts import Compiler, EnvFacts, Facts, Machine, StackFacts, Toolchain, Toolkit
from orchestrator.model.project import Project
from orchestrator.model.source import Source
from orchestrator.payload.base import files
from orchestrator.payload.records import entry
from orchestrator.payload.records.entry import Provenance
from orchestrator.payload.records.pins import Pin
from orchestrator.payload.records.spec import Answer
from orchestrator.projects.listing import Listed, Listing
from orchestrator.resolving.requirements import requirements_of
from orchestrator.resolving.resolver import resolve
from orchestrator.resolving.toolchains import Toolchains
from orchestrator.resolving.world import World
from orchestrator.sources.target import Location, Target, split_extras
from orchestrator.store.entries import Store
from orchestrator.toolchains.pip import NoWheelError, PipError
from orchestrator.toolchains.selection import Option
from orchestrator.toolchains.wheel_index import Chosen
from tests.faults.envs import wheel


def option(gcc):
    toolkit = Toolkit(nvcc="/cuda/bin/nvcc", version="13.0", archs=(80, 86), max_gcc=15)
    stack, compiler = Stack(name="default"), Compiler(cc="gcc", cxx="g++", version=gcc)
    return Option(
        StackFacts(stack=stack, ninja="ninja"), Toolchain(stack=stack, toolkit=toolkit, compiler=compiler)
    )


@dataclass
class Code:
    """A source package. Its files tell only its build requirements, and its backend tells the rest."""

    requires: list = field(default_factory=list)
    build_requires: list = field(default_factory=list)
    imports: list = field(default_factory=list)
    """What its setup.py fails without."""
    version: str = "1"


class Lab:
    """`codes` and `wheels` are by name. A wheel is a version and its requirements."""

    def __init__(self, folder):
        self.folder, self.codes, self.wheels = folder, {}, {}
        self.installed = {"pip": "25", "setuptools": "80"}
        self.likeliest = self.chosen = option("12")
        self.questions, self.choices, self.pip_calls = [], 0, set()

    def resolve(self, *named, lines=(), **options):
        request = Request(what="".join(named[:1]), also=named[1:], arch="86", **options)
        paths = {name: str(self.folder / "env") for name in ("python", "prefix", "site_packages")}
        about = {"version": "3.11.2", "abi": "cp311", "is_private": True, "libstdcxx": "", "torch": None}
        env = EnvFacts(**paths, **about, packages=self.installed)
        store = self.folder / "store"
        facts = Facts(
            run="run", time=0, env=env, machine=Machine(cpu="x86_64", glibc="2.34"), store=str(store)
        )
        site = Site(name="here", scheduler="local")
        world = World(
            request=request,
            site=site,
            facts=facts,
            may_download=False,
            store=Store(store),
            toolchains=_Toolchains(self, request, site, facts),
            backends=_Backends(self),
            sourcing_for=lambda package: _Sourcing(self, package),
            index_for=lambda offline: _Index(self),
            find_prebuilt=lambda sourcing, guess: (None, []),
            known_fixes=list,
            find_hazards=lambda names, uses_torch: [],
        )
        listing = Listing()
        for number, line in enumerate(map(Requirement, lines), 1):
            listing.add(Listed(f"requirements.txt:{number}", line.name, str(line.specifier)))
        return resolve(world, requirements_of(request, listing, env))

    def store(self, node, observed):
        """Do what the node's job would."""
        built = wheel(self.folder, node.name, node.version, {f"{node.name}.py": ""}, requires=node.requires)
        key = node.key
        record = Provenance(key.digest, key.parts, key.archs, key.cmake, "earlier", tools=list(node.tools))
        entry.publish(self.folder / "store" / node.name / key.digest[:8], built, record, observed)


class _Sourcing:
    suggested_ref = None

    def __init__(self, lab, request):
        what, extras = split_extras(request.what)
        self.request, self._lab = request, lab
        location = Location("path", what) if what.startswith("/") else Location("index", what)
        if "@" in what:
            location = Location("git", Requirement(what).url)
        self.target = Target(Recipe(name=location.name), location, extras)

    def guess(self, toolchain, torch):
        name = self.target.recipe.name
        if name not in self._lab.codes:
            raise HpcbuildError(f"{name} is gone", cause="source-not-found")
        build_requires = self._lab.codes[name].build_requires
        source = Source(
            origin=name, identity=name, revision="1", distribution=name, build_requires=build_requires
        )
        return Project(recipe=self.target.recipe, source=source, uses_torch=False), []

    def complete(self, source):
        return source


@dataclass
class _Backends:
    lab: Lab

    def overlay_for(self, tools):
        return "/overlay" if tools else None

    def ask(self, question):
        name, code = question.project.name, self.lab.codes[question.project.name]
        self.lab.questions.append(name)
        given = {*self.lab.installed, *question.wheels, *(tool.name for tool in question.tools)}
        for module in code.imports:
            if module not in given:
                return Answer(
                    error=f"No module named '{module}'", missing_module=module, imports=code.imports
                )
        return Answer(name=name, version=code.version, requires=code.requires, imports=code.imports)


@dataclass
class _Index:
    lab: Lab
    offline = None

    def place_of(self, pin):
        return self.lab.folder / "unfetched" / pin.file_name

    def resolve_tools(self, requirements, provided):
        return [each.pin for each in self.resolve(requirements, [], provided)]

    def day_of(self, name, version):
        return None

    def resolve(self, requirements, constraints, provided, dating=None):
        if requirements:
            self.lab.pip_calls.add(repr([requirements, provided]))
        chosen, waiting = {}, list(map(Requirement, requirements))
        while waiting:
            name = waiting.pop().name
            if name in provided or name in chosen or name in self.lab.installed:
                continue
            if name not in self.lab.wheels and name in self.lab.codes:
                raise NoWheelError(name, self.lab.codes[name].version)
            if name not in self.lab.wheels:
                raise PipError(f"pip failed: no {name}", cause="dependency-conflict")
            version, *requires = self.lab.wheels[name]
            url = f"https://index.example/{name}-{version}-py3-none-any.whl"
            chosen[name] = Chosen(Pin(name, version, url, files.digest([url, requires])), requires)
            waiting += map(Requirement, requires)
        return list(chosen.values())


class _Probes:
    def job_variables(self, site, stack):
        return {}


class _Toolchains(Toolchains):
    def __init__(self, lab, request, site, facts):
        super().__init__(_Probes(), request, site, facts, background=None)
        self._lab = lab

    def likeliest(self, recipe, uses_torch):
        return self._lab.likeliest

    def start_trial(self, project, option):
        pass

    def choose(self, needs, is_proven, may_download):
        self._lab.choices += 1
        return self._lab.chosen, [], self._lab.chosen.toolchain.toolkit
