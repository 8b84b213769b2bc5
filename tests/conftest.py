import os
import shutil
import signal

import pytest
from hypothesis import HealthCheck, settings

from tests.beds.cluster import COLLEAGUE, Cluster
from tests.beds.machine import exclusively, public_folder
from tests.beds.researcher import Researcher

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# Shipped recipes name wheel indexes, which no test may reach.
os.environ["HPCBUILD_NO_PREBUILT"] = "1"
# A shell starts a background job with Ctrl-C ignored, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_configure(config):
    config.addinivalue_line("markers", "cluster: uses the minicluster; given to every test with its fixture")


def pytest_itemcollected(item):
    asks_by_name = "lab" in getattr(getattr(item, "callspec", None), "params", {}).values()
    if "cluster" in item.fixturenames or asks_by_name:
        item.add_marker("cluster")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Each worker gets one stretch of the list. Long tests go near the starts, so that none runs alone at the end."""
    workers = int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1))
    long = [item for item in items if item.get_closest_marker("long")]
    rest = [item for item in items if item not in long]
    items.clear()
    for worker in range(workers):
        stretch = rest[len(rest) * worker // workers : len(rest) * (worker + 1) // workers]
        items += stretch[:workers] + long[worker::workers] + stretch[workers:]


@pytest.fixture(autouse=True)
def _away_from_the_real_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HPCBUILD_HOME", str(tmp_path / "hpcbuild-home"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "xdg-config"))
    for name in ("HPCBUILD_PATH", "HPCBUILD_SITE", "VIRTUAL_ENV", "CONDA_PREFIX"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def cluster():
    return Cluster()


@pytest.fixture
def scratch():
    """Like tmp_path, but other users can reach it."""
    folder = public_folder()
    yield folder
    if not os.environ.get("HPCBUILD_TEST_KEEP"):
        shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture
def user(scratch):
    """Somebody on a machine without Slurm."""
    return Researcher(scratch)


@pytest.fixture
def researcher(scratch, cluster):
    """The unprivileged user on the minicluster's login node."""
    # A test that stops the controller or a node takes this lock for itself.
    with exclusively("cluster-use", shared=True):
        yield Researcher(scratch, cluster)


@pytest.fixture
def colleague(researcher):
    """A second user of the minicluster, in the researcher's group, with a folder of their own."""
    folder = public_folder()
    yield Researcher(folder, researcher.cluster, COLLEAGUE)
    if not os.environ.get("HPCBUILD_TEST_KEEP"):
        shutil.rmtree(folder, ignore_errors=True)
