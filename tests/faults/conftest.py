import contextlib
import os
import shutil

import pytest

from tests.beds.machine import exclusively, public_folder
from tests.faults.lab import Lab


@contextlib.contextmanager
def _new_lab(cluster=None):
    folder = public_folder()
    yield Lab(folder, cluster)
    if not os.environ.get("HPCBUILD_TEST_KEEP"):
        shutil.rmtree(folder, ignore_errors=True)


@pytest.fixture(scope="session")
def _cluster_lab(cluster):
    with _new_lab(cluster) as lab:
        yield lab


@pytest.fixture(scope="session")
def _local_lab():
    with _new_lab() as lab:
        yield lab


@pytest.fixture
def lab(request, _cluster_lab):
    """On the minicluster, which a disruptive test has to itself."""
    is_disruptive = request.node.get_closest_marker("disruptive") is not None
    with exclusively("cluster-use", shared=not is_disruptive):
        _cluster_lab.begin()
        yield _cluster_lab
        if is_disruptive:
            _cluster_lab.cluster.up()
        _cluster_lab.end()


@pytest.fixture
def local_lab(_local_lab):
    _local_lab.begin()
    yield _local_lab
    _local_lab.end()
