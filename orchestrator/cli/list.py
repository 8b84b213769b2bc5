"""`hpcbuild list`."""

from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from orchestrator.cli.options import EnvOption, ImageOption, JsonOption, SiteOption
from orchestrator.cli.output import Output, command, warn

if TYPE_CHECKING:
    from orchestrator.inventory.packages import PackageSummary


def list_packages(
    env: EnvOption = None, image: ImageOption = None, site: SiteOption = None, as_json: JsonOption = False
) -> None:
    """List the env's packages: where each came from, what it was built for, and whether it is stale or damaged."""
    from dataclasses import asdict

    from orchestrator.cli.progress import showing_progress
    from orchestrator.home import Home
    from orchestrator.inventory.packages import installed_packages, summarize
    from orchestrator.probe.probes import Probes

    output, probes = Output(as_json), Probes(Home.from_environment(), warn)
    facts = probes.env(env, image, site)
    if site:
        probes.site(site)  # A misspelt site is bad input, not a doubt about each package.
    with showing_progress("reading the env"):
        summaries = [summarize(probes, facts, each, site) for each in installed_packages(facts).values()]
    if as_json:
        output.document({"env": facts.prefix, "packages": [asdict(summary) for summary in summaries]})
    elif summaries:
        _show(output, summaries)
    else:
        output.line(f"The env {facts.prefix} has no packages.")


def _show(output: Output, summaries: list["PackageSummary"]) -> None:
    rows = [("PACKAGE", "VERSION", "STATE", "HOW", "BUILT FOR", "ORIGIN")]
    for each in summaries:
        how = each.how or each.installer or "-"
        rows.append((each.name, each.version, each.state, how, _built_for(each), _origin(each)))
    output.table(rows)
    troubled = [each for each in summaries if each.reasons]
    if troubled:
        output.line()
    for each in troubled:
        output.field(each.state, f"{each.name}: {'; '.join(each.reasons)}")
    for advice in dict.fromkeys(filter(None, map(_advice, troubled))):
        output.field("fix", advice)


def _built_for(summary: "PackageSummary") -> str:
    built, parts = summary.built_for, []
    if built and built.torch:
        parts.append(f"torch {built.torch}")
    if built and built.archs:
        parts.append(" ".join(f"sm_{arch}" for arch in built.archs))
    return ", ".join(parts) or "-"


def _origin(summary: "PackageSummary") -> str:
    origin = summary.origin or "-"
    if summary.how == "index":
        return urlsplit(origin).hostname or origin  # A wheel's whole address can fill two lines.
    if summary.revision and summary.how != "editable":
        return f"{origin} at {summary.revision}"
    return origin


def _advice(summary: "PackageSummary") -> str:
    if summary.state == "damaged":
        return "Install a damaged package again, in the way that it came."
    if summary.state == "stale" and summary.how == "editable":
        return f"Rebuild {summary.name} with: {command('submit', '-e', str(summary.origin))}"
    if summary.state == "stale":
        return f"Rebuild what is stale with: {command('sync')}"
    return ""
