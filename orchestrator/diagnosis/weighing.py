"""Weighing what was seen in the logs of one run, to choose one cause."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from orchestrator.diagnosis.catalogue import Catalogue, Cause, Patterns, Rule
from orchestrator.diagnosis.facts import CHECKS
from orchestrator.diagnosis.occurrences import Log, Occurrence

_NOT_UNDERSTOOD = "hpcbuild recognises no error in this text, and cannot tell that it ended well."


@dataclass(frozen=True)
class Diagnosis:
    cause: str
    evidence: Sequence[Occurrence] = ()
    facts: dict[str, str] = field(default_factory=dict)
    described_by: str = ""  # the cause whose summary and fix to give, where that is not `cause`
    rule: Rule | None = None  # the rule that decided, whose wording replaces the cause's
    message: str = ""  # replaces the summary; it may be a job's own words, so it is no template


@dataclass(frozen=True)
class _Candidate:
    cause: Cause
    rule: Rule
    level: str
    evidence: list[Occurrence]


class Diagnoser:
    def __init__(self, logs: Sequence[Log], catalogue: Catalogue, known_failed: bool) -> None:
        self.logs = logs
        self.catalogue = catalogue
        self.signals = catalogue.signals
        self.known_failed = known_failed
        self.facts: dict[str, str] = {}
        # Earlier patterns are the more trustworthy; of one pattern's occurrences, the latest is.
        for pattern in reversed(self.signals["facts"]):
            for seen in self._anywhere((pattern,)):
                self.facts.update(seen.captures)

    def diagnosis(self) -> Diagnosis:
        named = self._named_by_hpcbuild()
        found = self._from_rules()
        if named is None:
            return found or self._unlisted()
        cause = self.catalogue.causes.get(named.cause)
        if found and found.cause != "unknown" and (cause is None or cause.vague):
            return replace(found, message=named.message) if found.cause == named.cause else found
        return named

    def is_hpcbuild_run(self) -> bool:
        """Return whether the logs come from hpcbuild's own jobs."""
        return self.known_failed or bool(self._anywhere(self.signals["hpcbuild"]))

    def _anywhere(self, patterns: Patterns) -> list[Occurrence]:
        return [seen for log in self.logs for seen in log.find(patterns)]

    def _standing(self, patterns: Patterns) -> list[Occurrence]:
        return [seen for seen in self._anywhere(patterns) if self._stands(seen)]

    def _stands(self, occurrence: Occurrence) -> bool:
        return self.logs[occurrence.place[0]].stands(occurrence)

    def _failures(self, *signals: str) -> list[Occurrence]:
        """The standing occurrences of the first of these signals that has any."""
        for name in signals:
            if found := [seen for seen in self._standing(self.signals[name]) if not seen.in_warning]:
                return found
        return []

    def _errors(self) -> list[Occurrence]:
        errors = [seen for log in self.logs for seen in log.errors if log.stands(seen)]
        return [seen for seen in errors if not seen.handled] or errors

    def _signs_of_failure(self) -> list[Occurrence]:
        return self._errors() or self._failures("failure", "build-stopped")

    def _named_by_hpcbuild(self) -> Diagnosis | None:
        lines = [
            seen
            for log in self.logs
            for seen in log.find(self.signals["named-cause"])
            if all(done.place < seen.place for done in log.find(self.signals["job-done"]))
        ]
        if not lines:
            return None
        causes = self.catalogue.causes
        precise = [
            s for s in lines if s.captures["cause"] in causes and not causes[s.captures["cause"]].vague
        ]
        line = (precise or lines)[0]
        errors = [] if precise else self._errors()[:1]
        message = line.text.partition("]:")[2].strip()
        return Diagnosis(line.captures["cause"].lower(), [*errors, line], self.facts, message=message)

    def _from_rules(self) -> Diagnosis | None:
        candidates = sorted(self._candidates(), key=lambda candidate: candidate.evidence[0].place)
        levels = ["error", "first-error"]
        if not self._errors():
            if self.known_failed or self._signs_of_failure():
                levels.append("clue")
            levels.append("report")
        # The causes that every log can have come before those that describe hpcbuild's own jobs.
        for own in (False, True):
            for level in levels:
                rivals = [c for c in candidates if c.level == level and c.cause.own == own]
                if rivals:
                    return self._diagnosis_for(_earliest_unexplained(rivals))
        return None

    def _diagnosis_for(self, chosen: _Candidate) -> Diagnosis:
        facts = {**self.facts, **chosen.rule.facts}
        for seen in reversed(chosen.evidence):
            facts.update(seen.captures)
        evidence = chosen.evidence + (self._errors()[:1] if chosen.cause.own else [])
        cause = chosen.cause.id
        if chosen.cause.own and not chosen.rule.any_log and not self.is_hpcbuild_run():
            cause = "unknown"
        return Diagnosis(cause, evidence, facts, described_by=chosen.cause.id, rule=chosen.rule)

    def _candidates(self) -> Iterator[_Candidate]:
        for cause in self.catalogue.causes.values():
            for rule in cause.rules:
                if candidate := self._apply(cause, rule):
                    yield candidate

    def _apply(self, cause: Cause, rule: Rule) -> _Candidate | None:
        matches = [
            seen
            for seen in (self._anywhere if rule.then else self._standing)(rule.match)
            if all(
                re.fullmatch(regex, seen.captures.get(name, "").lower()) for name, regex in rule.where.items()
            )
        ]
        if rule.level == "first-error":
            matches = [seen for seen in matches if self._is_first_error(seen)]
        if not matches or self._anywhere(rule.unless) or (rule.check and not CHECKS[rule.check](self.facts)):
            return None
        first = matches[0] if rule.then else min(matches, key=lambda seen: seen.in_warning)
        support = self._anywhere(rule.needs)[:1]
        results = [s for s in self._standing(rule.then) if s.place > first.place and not s.in_warning][:1]
        if (rule.needs and not support) or (rule.then and not results):
            return None
        only_a_warning = rule.level == "error" and first.in_warning and not results
        return _Candidate(cause, rule, "clue" if only_a_warning else rule.level, [first, *results, *support])

    def _is_first_error(self, occurrence: Occurrence) -> bool:
        errors = self._errors()
        return bool(errors) and (errors[0].file, errors[0].line) == (occurrence.file, occurrence.line)

    def _unlisted(self) -> Diagnosis:
        """Return `none` if the logs show a success and nothing doubtful after it, or else `unknown`."""
        failures = self._signs_of_failure()
        if failures or self.known_failed:
            return Diagnosis("unknown", failures[:1], self.facts)
        doubts = [seen for log in self.logs for seen in log.doubts()]
        successes = [log.success for log in self.logs if log.success]
        if successes and not doubts:
            return Diagnosis("none", successes[-1:])
        if not doubts and self._anywhere(self.signals["collect-env"]):
            return Diagnosis("none")
        return Diagnosis("unknown", doubts[:1], message=_NOT_UNDERSTOOD)


def _earliest_unexplained(rivals: list[_Candidate]) -> _Candidate:
    """One failure leads to the next, so the earliest wins, unless it names a rival as its own reason."""
    present = {rival.cause.id for rival in rivals}
    return next((rival for rival in rivals if present.isdisjoint(rival.cause.yields_to)), rivals[0])
