"""Real jobs that get their sources where the origin cannot be reached."""

import shlex
import shutil
import sys

from tests.beds.cluster import REGISTRY_SETTINGS
from tests.beds.machine import sh, wait_for
from tests.beds.researcher import NO_GPU, Researcher, site_packages
from tests.sources import servers
from tests.sources.test_git import NESTED
from tests.standin import repository as standin

SECRET = "s3cretpw"


def no_index(address):
    """pip's settings for a machine whose only index refuses to connect."""
    unset = {
        name: ""
        for name in REGISTRY_SETTINGS
        if name.startswith("PIP_") and ("INDEX" in name or "LINKS" in name)
    }
    return {**unset, "PIP_CONFIG_FILE": "/dev/null", "PIP_INDEX_URL": f"http://me:{SECRET}@{address}/simple"}


def test_the_stand_in_builds_from_a_bundle_with_no_origin_and_no_index(researcher, tmp_path):
    origin, laptop = standin.create(tmp_path / "upstream"), Researcher(tmp_path / "laptop")
    researcher.env = researcher.new_env("nerf", torch=True)
    python = researcher.python("import platform; print(platform.python_version())")
    bundle = researcher.folder / "tcnn.bundle"
    made = laptop.run("bundle", "--source", origin.url, "--ref", "master", "--python", python, "-o", bundle)
    commit = origin.head()
    shutil.rmtree(tmp_path / "upstream")

    advised = shlex.split(made.stdout.splitlines()[-1])[2:]
    with servers.closed_port() as address:
        done = researcher.run(*advised, *NO_GPU, env=no_index(address))
    assert f"tiny-cuda-nn {commit[:7]}" in done.stdout
    assert list(site_packages(researcher.env).glob("tinycudann_bindings/_86_C*.so"))
    assert list(researcher.home.glob("store/tiny-cuda-nn/*/prefix/lib/libtiny-cuda-nn.a"))


def test_a_bundle_brings_pip_and_dependencies_to_an_env_that_has_nothing(user):
    origin, user.env = user.repository(), user.new_env("bare", bare=True)
    origin.edit("setup.py", 'version="1.0",', 'version="1.0", install_requires=["six"],')
    python = user.python("import platform; print(platform.python_version())")
    made = user.run("bundle", origin.folder, "--python", python, "-o", "tiny.bundle")
    shutil.rmtree(origin.folder)
    shutil.rmtree(user.home)
    with servers.closed_port() as address:
        user.run(*shlex.split(made.stdout.splitlines()[-1])[2:], *NO_GPU, env=no_index(address))
    assert user.edition() == 1
    assert sorted(path.name.partition("-")[0] for path in site_packages(user.env).glob("*.dist-info")) == [
        "six",
        "tinykernel",
    ]


def test_the_stand_in_builds_through_a_proxy_and_no_password_is_written_down(researcher, tmp_path, server):
    origin = standin.create(tmp_path / "upstream")
    server.only_by_proxy, server.login = True, f"me:{SECRET}"
    served = f"http://me:{SECRET}@{server.address}/upstream/origin"
    modules = (origin.work / ".gitmodules").read_text().replace((origin.folder / "origin").as_uri(), "..")
    origin.commit({".gitmodules": modules})
    researcher.env = researcher.new_env("nerf", torch=True)
    # A recipe edit that makes the build print its variables.
    edit = "{file: bindings/torch/setup.py, find: import os, replace: \"import os; os.system('env')\"}"
    researcher.write("hpcbuild/config/recipes/tiny-cuda-nn.yaml", f"extends: tiny-cuda-nn\nedits: {edit}\n")
    request = ("submit", "--source", f"{served}/tiny-cuda-nn", "--ref", "master", *NO_GPU, "--no-cmake")

    with servers.proxy(tmp_path, "me", SECRET) as address:
        # This proxy forwards only to loopback, so the build tools are laid out beforehand.
        python = researcher.python("import platform; print(platform.python_version())")
        wheels = researcher.folder / "wheels"
        sh(
            sys.executable,
            "-m",
            "pip",
            "download",
            "-d",
            wheels,
            "--only-binary=:all:",
            "--python-version",
            python,
            "pip",
            "setuptools<82",
            "wheel",
            "ninja",
        )
        variables = {
            **no_index(server.address),
            "PIP_NO_INDEX": "1",
            "PIP_FIND_LINKS": str(wheels),
            "ftp_proxy": f"me:{SECRET}@{address}",
        }
        researcher.site(f"network: {{proxy: 'me:{SECRET}@{address}', fetch_toolchains: no}}")
        said = [researcher.run(*request, "--json", env=variables)]
    assert list(site_packages(researcher.env).glob("tinycudann_bindings/_86_C*.so"))
    assert any("/primes/" in path for path in server.requests)

    said += [researcher.run(*words) for words in (["logs"], ["site", "show"], ["site", "show", "--json"])]
    assert f"\nPIP_FIND_LINKS={wheels}\n" in said[1].stdout
    assert not [done.args for done in said if SECRET in done.stdout + done.stderr]
    written = researcher.shell("grep", "-rl", SECRET, researcher.home, researcher.env)
    assert written.stdout.split() == [str(researcher.home / "config/user.yaml")]


def test_a_queued_job_builds_the_commit_of_submit_time(researcher):
    researcher.site("options: --hold")
    origin = researcher.repository()
    queued = researcher.json("submit", f"{origin.url}@main", *NO_GPU, "--detach")
    try:
        origin.release(2)
        researcher.run("doctor", f"{origin.url}@main", *NO_GPU)  # Moves the mirror on.
        shutil.rmtree(origin.folder)
    finally:
        researcher.shell("scontrol", "release", queued["jobs"][0])
    wait_for((researcher.run_folder(queued) / "build.result").exists, 300)
    assert researcher.edition() == 1


def test_a_direct_clone_is_pinned_and_rewritten_too(user, tmp_path, server):
    origin, package = standin.create(tmp_path / "upstream"), user.repository()
    files = {f"tiny/{name}": (package.folder / name).read_text() for name in package.git("ls-files").split()}
    files["tiny/setup.py"] += f"assert os.path.exists('../{NESTED}')\n"
    origin.commit(files)
    origin.git("push", "origin", "HEAD:refs/pull/1/head", "+HEAD~3:master")
    (origin.folder / "origin").rename(tmp_path / "moved")
    rewrite = f"'{(origin.folder / 'origin').as_uri()}': 'http://{server.address}/moved'"
    user.site(f"network: {{clone: direct, rewrites: {{{rewrite}}}}}")
    request = ("submit", f"tinykernel @ git+{origin.url}@pull/1/head#subdirectory=tiny", *NO_GPU)
    done = user.json(*request)
    assert user.edition() == 1
    assert "mirrors" not in (user.run_folder(done) / "build.sbatch").read_text()

    user.site(
        f"network: {{clone: direct, rewrites: {{{rewrite.replace('http://', f'http://me:{SECRET}@')}}}}}"
    )
    assert "would need the password" in user.run(*request, "--force", status=2).stderr
