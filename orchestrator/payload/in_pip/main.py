"""`PAYLOAD pip WHEEL FOLDER ARGUMENT...`: pip, taught to prefer the releases of a day and to read old metadata.

pip's own option for a date is missing before 26.0. It also refuses an index without dates, and leaves nothing
to take for a Python that came out later. So the order in which pip tries releases is changed instead.

WHEEL is the pip to run, or empty for the env's. FOLDER holds question.json and gets survey.json, or is empty.
"""

from __future__ import annotations

import datetime
import functools
import importlib
import json
import logging
import os
import re
import sys
import urllib.parse
from pathlib import Path
from typing import Any, Iterator

from ..base import pre_releases, typed_json
from ..base.environment import canonical
from ..base.old_metadata import in_todays_syntax
from ..records import index_rules
from ..records.choosing import PipQuestion, Survey
from . import nearest, pages, rules

_FILE_NAME = re.compile(r"(.+?)-v?(\d[^-]*?)(?:-.+\.whl|\.tar\.\w+|\.tgz|\.zip)")
_FOR_ANOTHER_MACHINE = ("--platform", "--python-version", "--implementation", "--abi")


def main(arguments: list[str]) -> int:
    _, wheel, folder, *words = arguments
    if wheel:
        sys.path.insert(0, wheel)
    run = _of_pip("_internal.cli.main").main
    _read_old_metadata()
    if os.environ.get(pre_releases.VARIABLE):
        _take_pre_releases_as_final()
    if not any(word.startswith(_FOR_ANOTHER_MACHINE) for word in words):
        pages.skip_foreign_wheels()
    question = typed_json.read(Path(folder, "question.json"), PipQuestion) if folder else None
    of_project = index_rules.IndexRules(os.environ.get(index_rules.VARIABLE, "").splitlines())
    rules.keep_to_indexes(of_project, folder)
    if question is None:
        return int(run(words))
    rules.apply_overrides(of_project)
    _leave_condas_choices()
    chooser, complaints = _Chooser(question), _Complaints()
    logging.getLogger("pip._vendor.urllib3.connectionpool").addFilter(complaints)
    status = int(run(words))
    if status and not complaints.is_unreachable:
        chooser.find_impossible()
    typed_json.write(Path(folder, "survey.json"), chooser.survey)
    return status


class _Complaints(logging.Filter):
    """Notices that pip tries a connection again. Asking such an index more would only take minutes."""

    is_unreachable = False

    def filter(self, record: logging.LogRecord) -> bool:
        self.is_unreachable |= record.levelno >= logging.WARNING
        return True


def _of_pip(module: str) -> Any:
    return importlib.import_module(f"pip.{module}")


def _read_old_metadata() -> None:
    module = _of_pip("_vendor.packaging.requirements")
    strictly = module.Requirement.__init__

    def leniently(requirement: Any, requirement_string: str) -> None:
        try:
            strictly(requirement, requirement_string)
        except module.InvalidRequirement:
            strictly(requirement, in_todays_syntax(requirement_string))

    module.Requirement.__init__ = leniently


def _take_pre_releases_as_final() -> None:
    specifiers = _of_pip("_vendor.packaging.specifiers").SpecifierSet
    strictly = specifiers.contains

    def contains(clauses: Any, item: Any, *given: Any, **named: Any) -> bool:
        final = pre_releases.release_of(str(item))
        if final is None:
            return bool(strictly(clauses, item, *given, **named))
        return all(each.contains(str(item), True) or each.contains(final) for each in clauses)

    specifiers.contains = contains


def _leave_condas_choices() -> None:
    """conda solves by its own metadata. What it installed stands, whatever an installed package's says."""
    installed = _of_pip("_internal.resolution.resolvelib.candidates").AlreadyInstalledCandidate
    all_dependencies = installed.iter_dependencies

    def iter_dependencies(candidate: Any, with_requires: bool) -> Iterator[Any]:
        for requirement in filter(None, all_dependencies(candidate, with_requires)):
            present = candidate._factory._installed_dists.get(requirement.project_name)
            if present is None or present.installer != "conda":
                yield requirement

    installed.iter_dependencies = iter_dependencies


class _Chooser:
    def __init__(self, question: PipQuestion) -> None:
        self._question = question
        self._factory: Any = None
        self._version = _of_pip("_vendor.packaging.version")
        self._release = functools.lru_cache(maxsize=None)(self._parse_release)
        self._days: dict[tuple[str, Any], str] = {}
        self._newest_python: dict[tuple[str, Any], int] = {}
        self.survey = Survey()
        self._attach()

    def _attach(self) -> None:
        finding = _of_pip("_internal.index.package_finder")
        factory = _of_pip("_internal.resolution.resolvelib.factory").Factory
        parse, applicable = finding.parse_links, finding.CandidateEvaluator.get_applicable_candidates
        initialize = factory.__init__

        def parse_links(page: Any) -> Any:
            self._read(page)
            return parse(page)

        def in_order(evaluator: Any, candidates: list[Any]) -> list[Any]:
            return self._in_order(applicable(evaluator, candidates))

        def without_reconsidered(new: Any, *given: Any, **named: Any) -> None:
            initialize(new, *given, **named)
            self._factory = new
            for name in self._question.dating.reconsidered:
                new._installed_dists.pop(name, None)

        finding.parse_links = parse_links
        finding.CandidateEvaluator.get_applicable_candidates = in_order
        factory.__init__ = without_reconsidered

    def _parse_release(self, name: str, version: str) -> tuple[str, Any]:
        return canonical(name), self._version.Version(version)

    def _read(self, page: Any) -> None:
        """Note what a page says of each release, from its files for other platforms too."""
        for file_name, time in _uploads(page):
            parts = _FILE_NAME.fullmatch(file_name)
            try:
                if parts is None:
                    continue
                release = self._release(parts[1], parts[2])
            except self._version.InvalidVersion:
                continue
            day = time[:10]
            if day < self._days.get(release, "9") and re.fullmatch(r"\d{4}-\d\d-\d\d", day):
                self._days[release] = day
                self.survey.days.setdefault(release[0], {})[str(release[1])] = day
            python = re.search(r"-cp3(\d+)-cp3\w+-[\w.]*linux", file_name)
            if python:
                self._newest_python[release] = max(int(python[1]), self._newest_python.get(release, 0))

    def _in_order(self, candidates: list[Any]) -> list[Any]:
        """Take and return them as pip keeps them, with the best last."""
        if not candidates:
            return candidates
        name, dating = canonical(candidates[0].name), self._question.dating
        day = dating.own_days.get(name, dating.day)
        files = [
            nearest.File(each.version, self._day_of(name, each), each.link.is_wheel) for each in candidates
        ]
        if day is None or not any(file.day for file in files):
            return candidates
        keys = nearest.distances(files, datetime.date.fromisoformat(day))
        # The sort is stable, so pip's order holds among the files of one release.
        order = sorted(range(len(candidates)), key=keys.__getitem__, reverse=True)
        return [candidates[number] for number in order]

    def _day_of(self, name: str, candidate: Any) -> datetime.date | None:
        """A centre's own build, like 1.2+centre, is as old as the release."""
        try:
            day = self._days.get((name, self._version.Version(candidate.version.public)))
            return datetime.date.fromisoformat(day or "")
        except ValueError:
            return None

    def find_impossible(self) -> None:
        """Look at every requirement by itself, since pip stops at the first that it cannot meet."""
        if self._factory is None:
            return
        for text in self._question.requirements:
            requirement = _of_pip("_vendor.packaging.requirements").Requirement(text)
            name, specifier = canonical(requirement.name), requirement.specifier
            present = self._factory._installed_dists.get(name)
            if requirement.url or (present and specifier.contains(str(present.version), prereleases=True)):
                continue
            pins = [each for each in specifier if each.operator in ("==", "===")]
            best = self._factory._finder.find_best_candidate(name, specifier).best_candidate
            if best is None:
                self.survey.missing.append(name)
            elif not best.link.is_wheel and any(each.version == str(best.version) for each in pins):
                self.survey.pinned_sources[name] = str(best.version)
            if best is None or not best.link.is_wheel:
                self._note_if_outgrown(name, specifier)

    def _note_if_outgrown(self, name: str, specifier: Any) -> None:
        pythons = {
            version: minor
            for (each, version), minor in self._newest_python.items()
            if each == name and specifier.contains(version)
        }
        if not pythons or max(pythons.values()) >= sys.version_info[1]:
            return
        self.survey.outgrown.append(name)
        offered = self._factory._finder.find_all_candidates(name)
        if any(each.link.is_wheel and each.version > max(pythons) for each in offered):
            self.survey.with_later_wheels.append(name)


def _uploads(page: Any) -> Iterator[tuple[str, str]]:
    """Yield the name of each file on an index's page, with its upload time or else nothing."""
    if "json" in page.content_type:
        for file in json.loads(page.content).get("files", []):
            yield file.get("filename", ""), file.get("upload-time") or ""
        return
    parser = _of_pip("_internal.index.collector").HTMLLinkParser(page.url)
    parser.feed(page.content.decode(errors="replace"))
    for anchor in parser.anchors:
        address = (anchor.get("href") or "").partition("#")[0]
        yield urllib.parse.unquote(address.rpartition("/")[2]), anchor.get("data-upload-time") or ""
