import pytest

from orchestrator.config.request import Request
from orchestrator.home import Home
from orchestrator.probe.probes import Probes
from orchestrator.submit import prepare
from tests.dates.index import DatedIndex


@pytest.fixture
def index(user):
    made = DatedIndex(user.folder / "index")
    user.variables.update(made.variables)
    return made


@pytest.fixture
def plan(user, index, monkeypatch):
    """Resolve in this process, with the real pip, what `setup` would for a project with these lines."""

    def resolve(*lines, may_download=False, **options):
        for name, value in user.variables.items():
            monkeypatch.setenv(name, value)
        project = user.write("paper/requirements.txt", "\n".join(lines)).parent
        monkeypatch.chdir(project)
        values = {"what": "", "project": str(project), "env": str(user.env), "start_check": False, **options}
        with prepare(Probes(Home.from_environment(), print), Request(**values), may_download) as prepared:
            return prepared

    return resolve
