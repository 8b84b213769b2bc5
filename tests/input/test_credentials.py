"""Credentials are recognised in every form that works. tests/sources/test_builds.py follows one through a job."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from orchestrator.config import catalog
from orchestrator.errors import InputError
from orchestrator.schedulers.environment import slurm_environment
from orchestrator.text import without_credentials
from tests.sources.servers import closed_port

SECRETS = st.lists(st.sampled_from(["x", "%2F", "!", "$", ":", "'", "@", "\u00e9"]), max_size=4).map(
    lambda pieces: f"SE{''.join(pieces)}CRET"
)


@pytest.mark.parametrize(
    ("form", "clean"),
    [
        ("git+https://me:{}@host/repo@v1", "git+https://host/repo@v1"),
        ("https://{}@host:8443/a", "https://host:8443/a"),
        ("https://me:a/{}@host/a", "https://host/a"),
        ("ssh://me:{}@host/a", "ssh://host/a"),
        ("me:{}@proxy:3128", "proxy:3128"),
    ],
)
@given(secret=SECRETS)
def test_a_password_is_removed(form, clean, secret):
    assert without_credentials(f"see {form.format(secret)} now") == f"see {clean} now"


def test_a_token_in_a_query_is_removed():
    assert (
        without_credentials("https://h/a.zip?private_token=S&ref=b") == "https://h/a.zip?private_token=&ref=b"
    )


@pytest.mark.parametrize(
    "text",
    [
        "git+ssh://git@host:22/a@v1",
        "git@host:o/a@v1",
        "https://host:8443/a@v1",
        "me@example.org",
        "file:///a@b",
    ],
)
def test_what_is_no_secret_stays(text):
    assert without_credentials(text) == text


def test_jobs_inherit_no_variable_with_credentials(monkeypatch):
    secret = {
        "PIP_INDEX_URL": "https://me:SECRET@host/simple",
        "https_proxy": "me:SECRET@proxy",
        "GIT_CONFIG_KEY_0": "url.https://SECRET@host/.insteadOf",
        "GIT_CONFIG_VALUE_0": "https://host/",
        "GIT_CONFIG_COUNT": "1",
    }
    for name, value in {**secret, "http_proxy": "http://proxy:3128"}.items():
        monkeypatch.setenv(name, value)
    assert set(slurm_environment()) & {*secret, "http_proxy"} == {"http_proxy"}


@pytest.mark.parametrize(
    "text",
    [
        "stacks: {name: a, env: {https_proxy: 'me:SECRET@proxy:3128'}}",
        "network: {proxy: 'http://me:a #SECRET@proxy'}",
        "options: --export=A=https://SECRET@host",
    ],
)
def test_a_password_that_would_be_recorded_or_misread_is_refused_unseen(home, write, text):
    with pytest.raises(InputError, match="password") as refusal:
        catalog.find_site(home, str(write("site.yaml", f"scheduler: local\n{text}")))
    assert "SECRET" not in refusal.value.message


@pytest.mark.parametrize(
    ("what", "status"),
    [
        ("git+http://me:SECRET@{}/a", 3),
        ("git+http://me:#SECRET/@{}/a", 2),
        ("http://{}/a.zip?token=SECRET", 3),
    ],
)
def test_a_failure_does_not_repeat_the_password(user, what, status):
    with closed_port() as address:
        failed = user.run("bundle", what.format(address), "-o", "a.bundle", "--json", status=status)
    assert "SECRET" not in failed.stdout + failed.stderr
