"""Prebuilt wheels from a local server: a right one needs no compile, and a wrong one is passed over with its reason."""

import hashlib
import shutil
import zipfile
from pathlib import Path

import pytest

from orchestrator.config import catalog
from orchestrator.config.request import Request
from orchestrator.errors import InputError
from orchestrator.home import Home
from orchestrator.probe.probes import Probes
from orchestrator.resolving.outside import open_world
from orchestrator.resolving.phases.look_up import look_up
from orchestrator.resolving.phases.pin import pin
from orchestrator.resolving.requirements import Requirements, named_roots
from orchestrator.resolving.work import Resolution
from tests.beds import stacks
from tests.beds.machine import PROJECT, made_once, require, sh
from tests.beds.researcher import NO_GPU, fake_driver, site_packages
from tests.sources.servers import closed_port, serving

SOURCE = PROJECT / "tests/packages/tinykernel"
TAGS = "cp311-cp311-linux_x86_64"
LIBRARY = "tinykernel/_native.so"


def library(folder, code="", *flags):
    """tinykernel's library for sm_86, with more C++."""

    def make(path):
        path.mkdir()
        sh(
            require("nvcc"),
            "-arch=sm_86",
            "-Xcompiler=-fPIC",
            "-c",
            SOURCE / "kernel.cu",
            "-o",
            path / "kernel.o",
        )

    (folder / "more.cpp").write_text(f'extern "C" int answer() {{ return 42; }}\n{code}')
    kernel = made_once("tinykernel-sm_86", make) / "kernel.o"
    runtime = site_packages(stacks.torch_env()) / "nvidia/cu13/lib"
    linking = [f"-L{runtime}", "-l:libcudart.so.13", f"-Wl,-rpath,{runtime}", *flags]
    sh("g++", "-shared", "-fPIC", "more.cpp", kernel, *linking, "-o", "library.so", cwd=folder)
    return (folder / "library.so").read_bytes()


class Makers:
    """A package index with tinykernel's source, and an index of prebuilt wheels that its recipe names."""

    def __init__(self, user, server):
        self.user, self.server = user, server
        self.folder = user.folder / "www/wheels"
        self.folder.mkdir(parents=True)
        self.url = f"http://{server.address}/wheels"
        source = Path(shutil.copytree(SOURCE, user.folder / "tinykernel-1.0"))
        (source / "PKG-INFO").write_text("Metadata-Version: 2.1\nName: tinykernel\nVersion: 1.0\n")
        shutil.make_archive(user.folder / "sources/tinykernel-1.0", "gztar", user.folder, source.name)
        user.variables.update(
            PIP_NO_INDEX="1", PIP_FIND_LINKS=str(user.folder / "sources"), HPCBUILD_NO_PREBUILT=""
        )
        self.recipe(f"wheel_indexes: {self.url}/")

    def recipe(self, text):
        self.user.write("hpcbuild/config/recipes/tinykernel.yaml", text)

    def publish(self, binary, version="1.0", metadata="", inner=None, tags=TAGS):
        wheel, inner = self.folder / f"tinykernel-{version}-{tags}.whl", inner or version
        members = {
            "tinykernel/__init__.py": (SOURCE / "tinykernel/__init__.py").read_text().replace("= 1", "= 9"),
            LIBRARY: binary,
            f"tinykernel-{inner}.dist-info/METADATA": f"Name: tinykernel\nVersion: {inner}\n{metadata}",
            f"tinykernel-{inner}.dist-info/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tags}\n",
        }
        with zipfile.ZipFile(wheel, "w") as archive:
            for name, data in {**members, f"tinykernel-{inner}.dist-info/RECORD": ""}.items():
                archive.writestr(name, data)
        return wheel

    def search(self, monkeypatch, **options):
        """Return the prebuilt package or None, and what was said."""
        for name, value in self.user.variables.items():
            monkeypatch.setenv(name, value)
        request = Request(**{"what": "tinykernel==1.0", "env": str(self.user.env), "arch": (86,), **options})
        with open_world(Probes(Home.from_environment(), print), request, may_download=False) as world:
            resolution = Resolution(world, Requirements([]))
            candidate = resolution.add(*named_roots(request))
            pin(resolution, candidate)
            look_up(resolution, candidate)
        return candidate.node, " ".join(finding.found for finding in candidate.findings)


@pytest.fixture
def makers(user):
    (user.folder / "www").mkdir()
    with serving(user.folder / "www", user.folder / "server-home") as server:
        yield Makers(user, server)


@pytest.fixture(scope="module")
def binary(tmp_path_factory):
    return library(tmp_path_factory.mktemp("library"))


def test_a_right_wheel_is_checked_and_installed_with_no_compile(makers, binary, user):
    makers.publish(binary, "1.0+cu130")

    done = user.run("submit", "tinykernel==1.0", *NO_GPU)
    assert f"tinykernel 1.0+cu130 from {makers.url}" in done.stdout and "it imports" in done.stdout
    assert user.edition() == 9

    requests, other = len(makers.server.requests), user.new_env("other")
    run = user.json("submit", "tinykernel==1.0", *NO_GPU, "--env", other)
    assert run["packages"] == [{"name": "tinykernel", "version": "1.0+cu130", "how": "prebuilt"}]
    assert (run["jobs"], run["files"]["done"], len(makers.server.requests)) == ([], 0, requests)


def test_a_wheel_that_is_passed_over_or_refused_is_built(makers, binary, user):
    makers.publish(binary)
    user.run("submit", "tinykernel==1.0", *NO_GPU)
    runs = len(list((user.home / "runs").iterdir()))
    user.run("sync")
    assert len(list((user.home / "runs").iterdir())) == runs

    done = user.run("submit", "tinykernel==1.0", "--arch", "90", "--no-gpu-check")
    assert "has code for sm_86, and none for sm_90" in done.stdout and user.edition() == 1
    assert user.json("submit", "tinykernel==1.0", *NO_GPU, "--no-prebuilt")["packages"][0]["how"] == "built"


def test_a_wheel_that_fails_its_check_is_not_installed_and_the_advice_works(makers, user):
    makers.publish(library(user.folder, "int absent(); int value = absent();"))

    assert "--no-prebuilt" in user.json("submit", "tinykernel==1.0", *NO_GPU, status=1)["fix"]
    user.run("submit", "tinykernel==1.0", *NO_GPU, "--no-prebuilt")
    assert user.edition() == 1


def test_on_a_cluster_its_gpu_code_is_loaded_in_a_job_that_compiles_nothing(researcher, binary):
    makers = Makers(researcher, type("NoServer", (), {"address": ""}))
    makers.recipe(f"wheel_indexes: {makers.folder}")
    makers.publish(binary)
    researcher.variables["LD_LIBRARY_PATH"] = str(fake_driver())

    run = researcher.json("submit", "tinykernel==1.0", "--arch", "a40")
    assert (run["packages"][0]["how"], len(run["jobs"]), run["gpu_checked"]) == ("prebuilt", 1, True)
    assert (
        "compile" not in (researcher.run_folder(run) / "check.sbatch").read_text().partition("step setup")[2]
    )


def test_a_wheel_for_another_system_is_passed_over(makers, binary, monkeypatch, tmp_path):
    with_strings = library(tmp_path, "#include <string>\nstd::string twice(std::string a) { return a + a; }")
    cases = [
        (binary.replace(b"GLIBC_2.2.5\0", b"GLIBC_2.99\0\0"), "needs glibc 2.99, and this machine has"),
        (with_strings.replace(b"GLIBCXX_3.4.21", b"GLIBCXX_3.4.99"), "needs a libstdc++ with GLIBCXX_3.4.99"),
        (binary.replace(b"libcudart.so.13\0", b"libcudart.so.99\0"), "needs libcudart.so.99"),
        (binary[:18] + b"\xb7" + binary[19:], "is for aarch64"),
        (binary[:200], "holds a damaged binary"),
        (b"", "holds no GPU machine code"),
    ]
    for wrong, reason in cases:
        makers.publish(wrong)
        package, said = makers.search(monkeypatch)
        assert package is None and reason in said
    makers.publish(binary, inner="2.0")
    assert "holds tinykernel 2.0" in makers.search(monkeypatch)[1]
    makers.publish(binary)
    assert "has code for sm_86, and none for sm_80" in makers.search(monkeypatch, arch=(80, 86))[1]
    assert makers.search(monkeypatch, arch=(89,))[0].key.archs == [89]


def test_a_wheel_is_taken_only_for_the_envs_own_torch(makers, monkeypatch, tmp_path):
    makers.user.env = makers.user.new_env("torch-env", torch=True)
    right = library(
        tmp_path, "namespace at { int get_num_threads(); } int f() { return at::get_num_threads(); }"
    )
    wrong = right.replace(b"get_num_threads", b"get_old_threads")

    def said(binary, version="1.0", **more):
        wheel = makers.publish(binary, version, **more)
        package, text = makers.search(monkeypatch)
        wheel.unlink()
        return "taken" if package else text

    assert said(right, "1.0+pt214cu130") == said(right, metadata="Requires-Dist: torch~=2.14.0\n") == "taken"
    assert "does not say which torch" in said(right, metadata="Requires-Dist: torch>=2\n")
    assert "lacks _ZN2at15get_old_threadsEv" in said(wrong, "1.0+pt214cu130")
    assert "is for torch 2.8" in said(right, "1.0+pt214cu130", inner="1.0+cu.13.0.torch.2.8")
    assert "requires torch==2.8.0" in said(right, metadata="Requires-Dist: torch==2.8.0\n")
    requests = len(makers.server.requests)
    assert "other C++ ABI" in said(right, "1.0+cu13torch2.14cxx11abiFALSE")
    assert "is for CUDA 12" in said(right, "1.0+torch2140cu128")
    assert not any(".whl" in path for path in makers.server.requests[requests:])

    name = (
        "tinykernel-{version}+cu{cuda_major}torch{torch}cxx11abi{cxx11abi}-{python}-{python}-linux_{cpu}.whl"
    )
    makers.recipe(f"wheel_indexes: '{makers.url}/{name}'")
    assert said(right, "1.0+cu13torch2.14cxx11abiTRUE", inner="1.0") == "taken"


def test_a_wheel_is_found_under_any_label_of_torchs_cuda(makers, binary, monkeypatch):
    monkeypatch.setattr("orchestrator.sources.network._PAUSES", ())
    makers.user.env = makers.user.new_env("torch-env", torch=True)
    # The shipped recipes name their wheels alike.
    names = set()
    for package in ("flash-attn", "mamba-ssm", "causal-conv1d"):
        (address,) = catalog.find_recipe(Home.from_environment(), package).wheel_indexes
        names.add(address.rpartition("/")[2].replace(package.replace("-", "_"), "tinykernel"))
    (name,) = names
    makers.recipe(f"wheel_indexes: '{makers.url}/{name}'")

    def publish(cuda, library=binary):
        makers.publish(library, f"1.0+cu{cuda}torch2.14cxx11abiTRUE", inner="1.0")

    publish("123")
    package, said = makers.search(monkeypatch)
    assert package is None and said.count("there is no") == 1
    publish("13", b"")
    publish("132")
    package, said = makers.search(monkeypatch)
    assert (
        "+cu132torch" in package.origin and "holds no GPU machine code" in said and "there is no" not in said
    )

    with closed_port() as address:
        makers.recipe(f"wheel_indexes: 'http://{address}/{name}'")
        assert makers.search(monkeypatch)[1].count("cannot reach") == 1


def test_a_bad_download_or_a_silent_index_is_passed_over(makers, binary, monkeypatch):
    monkeypatch.setattr("orchestrator.sources.network._PAUSES", ())
    wheel = makers.publish(binary)
    page = makers.folder / "index.html"
    page.write_text(f'<a href="{wheel.name}#sha256={hashlib.sha256(wheel.read_bytes()).hexdigest()}">x</a>')
    assert makers.search(monkeypatch)[0]

    wheel.write_bytes(wheel.read_bytes()[:-100])
    assert "does not match its checksum" in makers.search(monkeypatch)[1]
    page.unlink()
    assert "is damaged" in makers.search(monkeypatch)[1]

    makers.publish(binary)
    makers.server.cuts_wheels = True
    package, said = makers.search(monkeypatch)
    assert package is None and "without sending complete message body" in said

    makers.server.cuts_wheels = False
    with closed_port() as address:
        makers.user.site(f"wheel_indexes: http://user:secret@{address}/simple")
        package, said = makers.search(monkeypatch)
    assert package.origin == f"{makers.url}/"
    assert f"cannot reach http://{address}" in said and "secret" not in said


def test_the_users_own_settings_never_get_one(makers, binary, monkeypatch):
    makers.publish(binary)
    for options in (
        {"prebuilt": False},
        {"force": True},
        {"plain_compile": True},
        {"set": {"A": "1"}},
        {"build_options": ("--fast",)},
        {"arch": ("86+PTX",)},
        {"what": str(makers.user.folder / "tinykernel-1.0")},
    ):
        assert makers.search(monkeypatch, **options)[0] is None
    makers.recipe(f"{{wheel_indexes: '{makers.url}/', env: {{A: b}}}}")
    assert makers.search(monkeypatch)[0] is None and not makers.server.requests


def test_a_misspelt_field_is_refused(tmp_path):
    (tmp_path / "a.yaml").write_text("wheel_indexes: https://wheels.example.org/{troch}\n")
    with pytest.raises(InputError, match=r"a.yaml:1.*Did you mean 'torch'"):
        catalog.find_recipe(Home.from_environment(), str(tmp_path / "a.yaml"))
