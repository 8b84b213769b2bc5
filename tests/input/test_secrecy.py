"""The public form of URLs and settings. tests/sources/test_secrets.py follows secrets through whole runs."""

import base64
import random
import string
import uuid

import pytest
import yaml

from orchestrator import secrecy
from orchestrator.home import SHIPPED, Home
from orchestrator.secrecy import is_public_setting, public_document, public_text

TOKEN = "q7Zx4vTn2pLw"
COMMIT = "0123456789abcdef0123456789abcdef01234567"


@pytest.mark.parametrize(
    ("url", "public"),
    [
        ("--index-url=https://h/{}/simple/", "--index-url=https://h/****/simple/"),
        ("dep @ git+https://me:{0}@h/t/{0}/r.git@v1", "dep @ git+https://h/t/****/r.git@v1"),
        ("https://h/a.zip?k={}&ref=main", "https://h/a.zip?k=****&ref=main"),
        ("https://h/a.zip?{}", "https://h/a.zip?****"),
        ("https://h/a.zip#subdirectory=a/b&k={}", "https://h/a.zip#subdirectory=a/b&k=****"),
        ("https://github.com/a/b.zip?k={}", "https://github.com/a/b.zip?k=****"),
        ("cannot read 'https://h/{}': 404", "cannot read 'https://h/****': 404"),
    ],
)
def test_a_token_is_hidden_wherever_it_stands(url, public):
    assert public_text(url.format(TOKEN)) == public
    assert public_text(public) == public


@pytest.mark.parametrize(
    "url",
    [
        f"git+https://git.example.org/lab/Mask2Former.git@{COMMIT}#subdirectory=ops/DCNv4_op",
        f"https://git.example.org/lab/pytorch3d/archive/{COMMIT}.zip#sha256={COMMIT}",
        f"https://mirror.example.org/packages/ab/cd/{'a1' * 30}/torchsort-0.1.9.tar.gz",
        "https://h/flash_attn-2.5.8%2Bcu122torch2.3cxx11abiFALSE-cp311-cp311-linux_x86_64.whl",
        "https://data.pyg.org/whl/torch-2.1.0+cu118.html",
        "https://r2d2x9.example.org:8443",
        f"file:///scratch/{TOKEN}/a",
    ],
)
def test_an_ordinary_address_stays(url):
    assert public_text(url) == url


def test_what_came_from_a_variable_shows_its_name_even_if_it_looks_like_a_word(monkeypatch):
    monkeypatch.setattr(secrecy, "_expanded", set())
    for name, value in {"LAB": "swordfish", "CUDA": "cu118", "MY_TOKEN": "sesame"}.items():
        monkeypatch.setenv(name, value)
    secrecy.note_variables_in("https://h/${LAB}/${CUDA}")
    assert public_text("https://h/swordfish/cu118/sesame") == "https://h/${LAB}/cu118/${MY_TOKEN}"


def test_random_tokens_are_hidden_under_any_name():
    chance = random.Random(1)
    for _ in range(200):
        data = chance.randbytes(24)
        letters = "".join(chance.choices(string.ascii_letters + string.digits, k=32))
        for token in (data.hex(), str(uuid.UUID(bytes=data[:16])), letters):
            assert token not in public_text(f"https://h/{token}/simple/")
            for form in ("{}", "-DA={}", "-O3 -k{}", "/a/{}", "https://h/a?b={}"):
                assert not is_public_setting("A", form.format(token))
        assert not is_public_setting("A", base64.b64encode(data[:23]).decode())


@pytest.mark.parametrize(
    "value", ["swordfish", "hunter2", "4711", "open sesame", "--token abc", "-DA_KEY=abc"]
)
def test_a_setting_that_could_be_a_password_is_hidden(value):
    assert not is_public_setting("A", value)


@pytest.mark.parametrize(
    "value",
    [
        *("", "1", "OFF", "32", "65536", "Release", "8.0;8.6+PTX", "cu118", "/opt/eigen-3.4/include"),
        "-O3 -std=c++17 -DTILE=32 -I/usr/include -Wl,-rpath,/opt/lib --expt-relaxed-constexpr",
        "-gencode arch=compute_86,code=sm_86",
    ],
)
def test_an_ordinary_setting_is_public(value):
    assert is_public_setting("A", value)


def test_a_request_loses_only_its_secrets():
    def request(secret):
        return {
            "set": {"A": secret, "B": "1"},
            "config_settings": {"c": ["ON", secret]},
            "build_options": ["--cuda_ext", "--licence", secret],
        }

    assert public_document(request(TOKEN)) == request("[hidden]")


def test_the_shipped_recipes_are_public():
    for file in (SHIPPED / "recipes").glob("*.yaml"):
        document = {"recipe": yaml.load(file.read_text(), yaml.BaseLoader)}
        assert public_document(document) == document


def test_folders_of_an_earlier_release_are_closed_but_not_the_users_own_or_a_shared_store(tmp_path):
    home = Home(tmp_path / "work", tmp_path / "cache", tmp_path / "hpcbuild", ())
    for folder in (home.runs, home.mirrors, home.store):
        folder.mkdir(parents=True)
        folder.chmod(0o750)
    home.keep_private(with_store=False)
    modes = [
        folder.stat().st_mode & 0o777 for folder in (home.runs, home.mirrors, home.store, home.snapshots)
    ]
    assert modes == [0o750, 0o700, 0o750, 0o700]
