"""Toolchains to try, best first: the site's stacks, its other modules, then hpcbuild's own."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Callable, Union

from orchestrator.config.request import Request
from orchestrator.config.site import Site, Stack
from orchestrator.env import Env
from orchestrator.errors import InputError
from orchestrator.gpus import listed
from orchestrator.model.facts import EnvFacts, StackFacts, Toolchain, Toolkit
from orchestrator.model.findings import Finding, error, mended
from orchestrator.payload.records.spec import Tools
from orchestrator.planning import compatibility
from orchestrator.planning import toolchain as rules
from orchestrator.probe import modules
from orchestrator.probe.env import borrowed_dirs
from orchestrator.probe.loading import users_own_stack
from orchestrator.probe.probes import Probes
from orchestrator.probe.trial import trial_compile
from orchestrator.text import did_you_mean
from orchestrator.toolchains.compilers import OwnCompiler, OwnToolkit
from orchestrator.toolchains.provision import is_provided

Own = Union[OwnToolkit, OwnCompiler]
# Torch's CUDA headers include these libraries' own.
TORCH_HEADERS = {"cublas": "cublas_v2.h", "cusparse": "cusparse.h", "cusolver": "cusolverDn.h"}
_COMPILER_FAULTS = ("gcc-too-new", "gcc-too-old", "nvcc-gcc-header-bug", "libstdcxx-too-old")
_TOOLKIT_FAULTS = ("cuda-dev-files-missing", "libcuda-not-found", "arch-unsupported-by-toolchain")
_MOST_TRIALS = 5


@dataclass(frozen=True)
class Option:
    facts: StackFacts
    toolchain: Toolchain
    own: tuple[Own, ...] = ()

    @property
    def to_fetch(self) -> list[Own]:
        return [tool for tool in self.own if not is_provided(tool.folder)]

    def refreshed(self) -> Option:
        """Return this option with what hpcbuild's own tools say of themselves, now that they are there."""
        compiler, toolkit = self.toolchain.compiler, self.toolchain.toolkit
        for tool in self.own:
            if isinstance(tool, OwnCompiler):
                compiler = tool.facts()
        for tool in self.own:
            if isinstance(tool, OwnToolkit):
                toolkit = tool.facts(compiler.cxx)
        return replace(self, toolchain=Toolchain(stack=self.facts.stack, toolkit=toolkit, compiler=compiler))


def tools_of(toolchain: Toolchain, env: EnvFacts, uses_torch: bool) -> Tools:
    toolkit = toolchain.toolkit
    standard = compatibility.cxx_standard(env.torch.version if env.torch and uses_torch else None)
    return Tools(
        nvcc=toolkit.nvcc,
        cc=toolchain.compiler.cc,
        cxx=toolchain.compiler.cxx,
        include_dirs=[*toolkit.include_dirs, *borrowed_dirs(env, toolkit.version, "include")],
        library_dirs=[*toolkit.library_dirs, *borrowed_dirs(env, toolkit.version, "lib")],
        torch_standard=standard,
    )


def folders_holding(env: Env, libraries: Iterable[str], folders: list[str]) -> dict[str, str]:
    """Return the first folder that has each library, unless the loader searches that folder anyway."""
    holders = {}
    for name in libraries:
        folder = next((each for each in folders if env.glob(each, f"lib{name}.so*")), None)
        if folder and not folder.startswith("/usr/lib"):
            holders[name] = folder
    return holders


class Selection:
    """The toolchains that may meet one set of needs."""

    def __init__(
        self, probes: Probes, site: Site, request: Request, env: EnvFacts, needs: rules.Needs
    ) -> None:
        self._probes = probes
        self._site = site
        self._request = request
        self._env = env
        self._needs = needs
        self._may_fetch = request.fetch_toolchains and site.network.fetch_toolchains
        self._probed: list[StackFacts] = []
        self._rejected: list[tuple[Toolchain, Finding]] = []

    def options(self) -> Iterator[Option]:
        for option in self._all_options():
            if len(self._rejected) >= _MOST_TRIALS:
                return
            if not any(self._shares_fault(option, failed, finding) for failed, finding in self._rejected):
                yield option

    def choose(self, is_proven: Callable[[Option], bool], may_download: bool) -> Option | None:
        """Return the first option that passes the trial compile, or that `is_proven` to need none.

        Without `may_download`, one that has to be fetched is taken on trust.
        """
        for option in self.options():
            if may_download and option.to_fetch:
                for tool in option.to_fetch:
                    self._probes.say(f"fetching {tool.announcement}")
                    tool.fetch(self._site.network)
                option = option.refreshed()
            for tool in option.own if may_download else ():
                tool.fetch(self._site.network)  # Again, if a purge has taken part of it.
            fault = None if option.to_fetch or is_proven(option) else self.trial(option)
            if fault is None:
                return option
            self._rejected.append((option.toolchain, fault))
        return None

    def trial(self, option: Option) -> Finding | None:
        """Compile, link and load a small extension, and return why that failed."""
        needs = self._needs
        fault = self._trial(option, needs.cmake_headers, needs.cmake_libraries)
        if fault and (needs.cmake_headers or needs.cmake_libraries):
            fault_without_cmake = self._trial(option, (), ())
            if fault_without_cmake:
                return fault_without_cmake
            fix = f"Only the cmake step needs that, and --no-cmake leaves it out. {fault.fix}"
            return fault.model_copy(update={"fix": fix})
        return fault

    def _trial(self, option: Option, headers: Iterable[str], libraries: Iterable[str]) -> Finding | None:
        """Run the trial compile with these headers and libraries, besides those that the wheels need."""
        needs, toolchain = self._needs, option.toolchain
        torch_headers = TORCH_HEADERS.values() if needs.torch else ()
        return trial_compile(
            self._probes.home_at(self._site),
            self._site,
            toolchain.stack,
            self._env,
            tools_of(toolchain, self._env, needs.torch is not None),
            headers=["Python.h", "cuda_runtime.h", *torch_headers, *needs.headers, *headers],
            libraries=[*needs.libraries, *libraries],
            archs=[arch for arch in needs.archs if arch in toolchain.toolkit.archs][-1:],
        )

    @staticmethod
    def _shares_fault(option: Option, failed: Toolchain, finding: Finding) -> bool:
        if finding.cause in _COMPILER_FAULTS:
            return option.toolchain.compiler == failed.compiler
        if finding.cause in _TOOLKIT_FAULTS:
            return option.toolchain.toolkit == failed.toolkit
        # No other toolchain brings a missing system header, and an unknown fault is worth no download.
        return finding.cause != "toolchain-broken" or bool(option.own)

    def _stacks(self) -> Iterator[Stack]:
        """Yield the stacks to try. Each is probed before the next is asked for."""
        if self._env.image:
            if self._request.stack:
                message = f"{self._env.name} lives on an image, inside which the site's modules do not load"
                raise InputError(message, fix="Leave out --stack.")
            yield Stack(name="image")
            return
        named = {stack.name: stack for stack in self._site.stacks}
        if wanted := self._request.stack:
            if wanted not in named:
                raise InputError(f"the site has no stack '{wanted}'", fix=did_you_mean(wanted, named))
            yield named[wanted]
            return
        yield from named.values() or [Stack(name="default")]
        if any(facts.loses_env for facts in self._probed) and (own := users_own_stack()):
            yield own
        for stack in self._stacks_of_other_modules():
            if all(stack.modules != known.modules for known in named.values()):
                yield stack
        # The site file may be out of date, and a fetched toolchain needs no module.
        if all(facts.error and "shell-not-initialized" not in facts.error for facts in self._probed):
            yield Stack(name="no-modules")

    def _stacks_of_other_modules(self) -> Iterator[Stack]:
        probes, site, torch = self._probes, self._site, self._needs.torch_version
        visible = modules.stacks_from_modules(probes.modules(site), torch)
        yield from (visible[cuda] for cuda in self._suiting_torch(visible))
        hidden = probes.hidden_cuda_modules(site)
        for cuda in self._suiting_torch(hidden)[:_MOST_TRIALS]:
            if stack := modules.stack_leading_to(probes.home, site, cuda, hidden[cuda], torch):
                yield stack
        cuda_to_fetch = self._cuda_to_fetch()
        if cuda_to_fetch and (gcc := modules.gcc_module(probes.modules(site), cuda_to_fetch, torch)):
            yield Stack(name="gcc", modules=(f"load {gcc}",))

    def _suiting_torch(self, releases: Iterable[str]) -> list[str]:
        """Return the CUDA releases of torch's major version, with torch's own release first."""
        if not self._needs.torch or not self._needs.torch.cuda:
            return list(releases)
        own = compatibility.release(self._needs.torch.cuda)
        suiting = [cuda for cuda in releases if compatibility.release(cuda)[0] == own[0]]
        return sorted(suiting, key=lambda cuda: compatibility.release(cuda)[:2] != own[:2])

    def _cuda_to_fetch(self) -> str | None:
        return rules.cuda_to_fetch(self._needs, self._env.torch.cuda if self._env.torch else None)

    def _all_options(self) -> Iterator[Option]:
        """Yield every option. Those that would leave out one of the site's GPUs come last."""
        partial = []
        for option in self._site_and_own_options():
            if not self._request.stack and rules.archs_left_out(option.toolchain.toolkit, self._needs):
                partial.append(option)
            else:
                yield option
        yield from partial

    def _site_and_own_options(self) -> Iterator[Option]:
        for stack in self._stacks():
            facts = self._probes.stack(self._site, stack, self._env, self._request.known_tools)
            self._probed.append(facts)
            yield from (Option(facts, toolchain) for toolchain in rules.candidates(facts, self._needs))
        loading = [facts for facts in self._probed if not facts.error]
        if loading:
            options = self._own_options(min(loading, key=self._tools_lacking))
            yield from (option for option in options if self._may_fetch or not option.to_fetch)

    def _tools_lacking(self, facts: StackFacts) -> int:
        """Rank a stack as the base for hpcbuild's own tools: 0 with a toolkit, 1 with a compiler, else 2."""
        toolkits = rules.suitable_toolkits(facts, self._needs)
        if any(not rules.archs_left_out(toolkit, self._needs) for toolkit in toolkits):
            return 0
        if cuda := self._cuda_to_fetch():
            expected = rules.expected_toolkit(cuda, "nvcc")
            if any(not rules.compiler_problem(each, expected, self._needs) for each in facts.compilers):
                return 1
        return 2

    def _own_options(self, base: StackFacts) -> Iterator[Option]:
        home = self._probes.home_at(self._site)
        toolkits: list[tuple[Toolkit, tuple[Own, ...]]] = []
        toolkits += [(toolkit, ()) for toolkit in rules.suitable_toolkits(base, self._needs)[:1]]
        if cuda := self._cuda_to_fetch():
            own = OwnToolkit(home, cuda, self._unborrowed_libraries(cuda), Env.of(self._env))
            toolkits.append((own.facts(base.compilers[0].cxx if base.compilers else None), (own,)))
        for toolkit, fetched in toolkits:
            if rules.toolkit_problem(toolkit, self._needs):
                continue
            for compiler in base.compilers if fetched else ():
                if not rules.compiler_problem(compiler, toolkit, self._needs):
                    yield Option(
                        base, Toolchain(stack=base.stack, toolkit=toolkit, compiler=compiler), fetched
                    )
            for major in rules.gccs_to_fetch(toolkit):
                gcc = OwnCompiler(home, major, Env.of(self._env))
                if not rules.compiler_problem(gcc.facts(), toolkit, self._needs):
                    toolchain = Toolchain(stack=base.stack, toolkit=toolkit, compiler=gcc.facts())
                    yield Option(base, toolchain, (*fetched, gcc))

    def _unborrowed_libraries(self, cuda: str) -> list[str]:
        lent, env = borrowed_dirs(self._env, cuda, "include"), Env.of(self._env)
        needs = self._needs
        wanted = {name: f"{name}.h" for name in (*needs.libraries, *needs.cmake_libraries)}
        # A package may use a library's header without linking it, as llama.cpp does with NVML.
        wanted.update(
            {header.removesuffix(".h"): header for header in (*needs.headers, *needs.cmake_headers)}
        )
        wanted.update(TORCH_HEADERS if needs.torch else {})
        return [name for name, header in wanted.items() if not any(env.exists(f"{f}/{header}") for f in lent)]

    @property
    def first_toolkit(self) -> Toolkit | None:
        return next((toolkit for facts in self._probed[:1] for toolkit in facts.toolkits), None)

    def findings(self, chosen: Option | None) -> list[Finding]:
        """Return what is wrong with the first stack's own tools: mended if there is a choice, errors if not."""
        toolkit = chosen.toolchain.toolkit if chosen else None
        problems = rules.default_problems(self._probed[0], self._needs, toolkit)
        problems += [finding for _, finding in self._rejected[:1]]
        if chosen is None:
            if len(self._rejected) > 1:
                problems.append(self._rejected[-1][1])
            if not problems:
                for facts in self._probed:
                    problems += rules.default_problems(facts, self._needs)
            if self._env.image:
                problems = list(map(_without_modules, problems))
            if self._may_fetch:
                return problems
            hint = " Or let hpcbuild fetch one; the site file or --no-fetch forbids that."
            return [problem.model_copy(update={"fix": problem.fix + hint}) for problem in problems]
        instead = f"Using {rules.describe(chosen.toolchain)}"
        if chosen.facts is not self._probed[0]:
            instead += f" from the stack '{chosen.facts.stack.name}'"
        instead += "."
        instead += "".join(f" To be fetched: {tool.announcement}." for tool in chosen.to_fetch)
        problems = problems or self._uncovered_gpus(chosen.toolchain.toolkit)
        if not problems:
            return _shadowing(Env.of(self._env), chosen)
        return [mended(problem.cause, problem.found, problem.needed, instead) for problem in problems]

    def _uncovered_gpus(self, chosen: Toolkit) -> list[Finding]:
        """Return a finding if the first toolkit was passed over for one that covers more GPUs."""
        first = self.first_toolkit or chosen
        gained = set(self._needs.archs) & set(chosen.archs) - set(first.archs)
        found = f"CUDA {compatibility.short(first.version)} cannot build for {listed(gained)}"
        return [error("arch-unsupported-by-toolchain", found, "a toolkit that can", "")] if gained else []


def _without_modules(problem: Finding) -> Finding:
    """No stack or module helps inside an image."""
    sentences = [each for each in re.split(r"(?<=\.) ", problem.fix) if not re.search("stack|module", each)]
    advice = "Take an image that has what is needed, such as one for development."
    return problem.model_copy(update={"fix": " ".join([*filter(None, sentences), advice])})


def _shadowing(env: Env, chosen: Option) -> list[Finding]:
    """Packages run the nvcc on PATH while torch uses CUDA_HOME's, so a difference between them matters."""
    toolkit, findings = chosen.toolchain.toolkit, []
    on_path = env.real_path(chosen.facts.nvcc_on_path or "/")
    for other in chosen.facts.toolkits:
        is_older = compatibility.release(other.version)[:2] < compatibility.release(toolkit.version)[:2]
        if is_older and other.nvcc == on_path:
            found = f"the nvcc on PATH is {other.version}"
            findings.append(mended("stale-system-nvcc", found, "one toolkit", f"Using {toolkit.nvcc}."))
    return findings
