"""A user of hpcbuild with a folder of their own, on this machine or on the minicluster."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from orchestrator.payload.base.driver_stub import provide_driver_stub
from orchestrator.payload.records.spec import Tools
from orchestrator.probe.tools import probe_toolkit
from tests.beds import stacks
from tests.beds.cluster import USER
from tests.beds.machine import CACHE, PROJECT, SYSTEM_PYTHON, made_once, require, sh

NO_GPU = ("--arch", "86", "--no-gpu-check")
CLUSTER_SITE = """\
match: {clusters: mini}
accounts: {cpu: test-cpu, gpu: test-gpu}
poll_interval: 10s
stacks:
  - name: system
    modules: [load gcc/12.2.0 cuda/13.0]
queues:
  a40: {partition: gpuA40x4, gpus: a40, gpu_request: --gpus-per-node=1, cores: 2, memory: 8G}
  # With a driver of its own, no job moves between the two when other tests keep one of them busy.
  a100: {partition: gpuA100x4, gpus: a100, gpu_request: --gpus-per-node=1, cores: 2, memory: 8G, driver: 580.65}
  cpu: {partition: cpu, cores: 2, memory: 8G}
"""


class Repository:
    """tinykernel in git."""

    def __init__(self, folder):
        self.folder = Path(shutil.copytree(PROJECT / "tests/packages/tinykernel", folder))
        self.url = f"git+{self.folder.as_uri()}"
        self.git("init", "-b", "main")
        self.commit({})

    def git(self, *words):
        settings = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "safe.directory=*"]
        return sh("git", *settings, "-C", self.folder, *words).strip()

    def commit(self, files):
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text)
        self.git("add", "-A")
        self.git("commit", "--allow-empty", "-m", "Change")
        return self.git("rev-parse", "HEAD")

    def edit(self, name, old, new):
        text = (self.folder / name).read_text()
        assert old in text
        return self.commit({name: text.replace(old, new)})

    def release(self, edition):
        """A commit that changes only Python."""
        first, _, rest = (self.folder / "tinykernel/__init__.py").read_text().partition("EDITION = ")
        return self.commit(
            {"tinykernel/__init__.py": f"{first}EDITION = {edition}\n{rest.partition(chr(10))[2]}"}
        )


class Researcher:
    def __init__(self, folder, cluster=None, login=USER):
        require("nvcc")
        self.folder, self.cluster, self.login = folder, cluster, login
        self.home = folder / "hpcbuild"
        self.variables = {"HPCBUILD_HOME": str(self.home), "XDG_CONFIG_HOME": str(folder / "xdg")}
        self.variables["HPCBUILD_NO_PREBUILT"] = "1"
        if cluster:
            self.write("hpcbuild/config/site-configs/mini.yaml", CLUSTER_SITE)
        else:
            self.variables["HPCBUILD_SITE"] = "local"
        self.env = self.new_env("env")
        self._share_slow_answers()

    def _share_slow_answers(self):
        """A trial compile and a packed payload cost seconds, and are the same for most tests."""
        (self.home / "cache").mkdir(parents=True, exist_ok=True)
        for kind in ("trials", "payloads"):
            shared = CACHE / f"{kind}-of-{self.login if self.cluster else 'user'}"
            shared.mkdir(parents=True, exist_ok=True)
            if self.cluster:
                shutil.chown(shared, self.login)
            link = self.home / "cache" / kind
            link.unlink(missing_ok=True)  # A test may have a `user` and a `researcher` in one folder.
            link.symlink_to(shared)

    def write(self, name, text, mode=0o644):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        path.chmod(mode)
        return path

    def site(self, text):
        """Lay `text` over the usual site, from now on."""
        self.write("hpcbuild/config/user.yaml", text)

    def use_fake_gpus(self):
        env = f'{{LD_LIBRARY_PATH: "{fake_driver()}:$LD_LIBRARY_PATH"}}'
        self.site(f"stacks: {{name: fake, modules: [load gcc/12.2.0 cuda/13.0], env: {env}}}")

    def new_env(self, name, torch=False, bare=False):
        """Takes no time: pip, setuptools and torch (or the env `torch`) are shared through a .pth file."""
        prefix, lender = self.folder / name, stacks.torch_env() if torch is True else torch
        sh(lender / "bin/python" if lender else SYSTEM_PYTHON, "-m", "venv", "--without-pip", prefix)
        shared = [site_packages(lender)] if lender else [] if bare else [_build_tools()]
        (site_packages(prefix) / "shared.pth").write_text("".join(f"{folder}\n" for folder in shared))
        return prefix

    def repository(self, name="tinykernel"):
        return Repository(self.folder / name)

    def command(self, *words, env=None):
        variables = {**self.variables, "VIRTUAL_ENV": str(self.env), **(env or {})}
        if not self.cluster:
            return ["env", *(f"{name}={value}" for name, value in variables.items()), *map(str, words)]
        # Running jobs create and delete files meanwhile, and those are the researcher's already.
        give = ["chown", "-R", "-h", "--from=root", f"{self.login}:", self.folder]
        subprocess.run(give, capture_output=True)
        return self.cluster.command(*words, env=variables, login=self.login)

    @property
    def program(self):
        return [self.cluster.hpcbuild] if self.cluster else [sys.executable, "-m", "orchestrator"]

    def shell(self, *words, env=None, **options):
        options.setdefault("cwd", self.folder)
        return subprocess.run(self.command(*words, env=env), capture_output=True, text=True, **options)

    def run(self, *words, status=0, **options):
        done = self.shell(*self.program, *words, **options)
        assert "Traceback" not in done.stderr, done.stderr[-2500:]
        assert status in (None, done.returncode), f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
        return done

    def json(self, *words, **options):
        return json.loads(self.run(*words, "--json", **options).stdout)

    def start(self, *words, env=None):
        command = self.command(*self.program, *words, env=env)
        return subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, cwd=self.folder
        )

    def python(self, code, env=None):
        done = self.shell((env or self.env) / "bin/python", "-B", "-c", code, cwd="/")
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def load_without_variables(self, module):
        """Import an extension in an empty environment. A stub takes the place of the missing driver."""
        stub = driver_stub() / "libcuda.so.1"
        code = f"import ctypes; ctypes.CDLL({str(stub)!r}); import torch, {module}"
        done = self.shell("env", "-i", self.env / "bin/python", "-B", "-c", code, cwd="/")
        assert done.returncode == 0, done.stderr

    def edition(self, env=None):
        return int(
            self.python("import tinykernel as t; assert t.native.answer() == 42; print(t.EDITION)", env)
        )

    def run_folder(self, document):
        return self.home / "runs" / document["run"]


def site_packages(prefix):
    return next(Path(prefix).glob("lib/python3*/site-packages"))


def contents(prefix):
    """Every file of an env with its checksum, apart from byte code and hpcbuild's own folder."""
    found = {}
    for folder, folders, names in os.walk(prefix):
        folders[:] = [name for name in folders if name not in (".hpcbuild", "__pycache__")]
        found[os.path.relpath(folder, prefix)] = "folder"
        for path in (Path(folder, name) for name in names):
            data = os.readlink(path).encode() if path.is_symlink() else path.read_bytes()
            found[str(path.relative_to(prefix))] = hashlib.sha256(data).hexdigest()
    return found


def fake_driver():
    """A libcuda.so.1 that names the GPU which the minicluster's node pretends to have. It runs nothing."""

    def make(folder):
        folder.mkdir()
        sh("gcc", "-shared", "-fPIC", PROJECT / "tests/beds/fake_driver.c", "-o", folder / "libcuda.so.1")

    source = (PROJECT / "tests/beds/fake_driver.c").read_bytes()
    return made_once(f"fake-driver-{hashlib.sha256(source).hexdigest()[:8]}", make)


def driver_stub():
    def make(folder):
        toolkit = probe_toolkit(require("nvcc"), "g++")
        provide_driver_stub(
            folder / "libcuda.so.1", Tools(toolkit.nvcc, "gcc", "g++", list(toolkit.include_dirs), [], 17)
        )

    return made_once("driver-stub", make)


def _build_tools():
    def make(folder):
        sh(sys.executable, "-m", "pip", "install", "--target", folder, "pip", "setuptools", "wheel")

    return made_once("build-tools", make)
