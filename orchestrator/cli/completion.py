"""Candidates for shell completion. Typer keeps those that start with what is typed."""


def sites() -> list[str]:
    from orchestrator.config.catalog import names
    from orchestrator.home import Home

    return names(Home.from_environment(), "site-configs")


def recipes() -> list[str]:
    from orchestrator.config.catalog import names
    from orchestrator.home import Home

    return names(Home.from_environment(), "recipes")


def runs() -> list[str]:
    from orchestrator.home import Home
    from orchestrator.runs.folder import run_ids

    return run_ids(Home.from_environment())
