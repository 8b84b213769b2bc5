import pytest

from orchestrator.home import Home


@pytest.fixture
def home():
    return Home.from_environment()


@pytest.fixture
def write(home):
    """Writes into the user's own config folder, unless the name is absolute."""

    def write(name, content):
        path = home.config[0] / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write
