"""Images and envs that cannot serve are refused before any job, with advice that works."""

import os
import re
import shlex
import shutil
import struct
from pathlib import Path

import pytest

from orchestrator.cache import Cache
from orchestrator.config.site import Site
from orchestrator.errors import InputError
from orchestrator.home import Home
from orchestrator.images import envs, files, opening, record, runtime
from orchestrator.model.image import Image
from orchestrator.payload.base import files as plain_files
from orchestrator.payload.records.images import stamp
from tests.beds import images
from tests.beds.machine import SYSTEM_PYTHON, sh, unavailable

SITE = Site(name="here", scheduler="local", containers={"images": {"pytorch": "/nowhere/pytorch.sif"}})
VERSION = ("python", "-c", "import sys; print('%d.%d' % sys.version_info[:2])")


def refusal(given):
    with pytest.raises(InputError) as raised:
        opening.open_image(str(given), SITE, Home.from_environment(), print)
    return f"{raised.value.message}\n{raised.value.fix}"


def identity(image, cache):
    return files.identity(image, stamp(str(image)), cache, print)


def test_what_is_no_image_for_this_node_is_named(tmp_path, monkeypatch):
    assert "there is no image at /nowhere/pytorch.sif" in refusal("pytorch")
    assert "Did you mean 'pytorch'?" in refusal("pytroch")
    assert "apptainer pull" in refusal("docker://registry.invalid/torch")
    assert "has no bin/sh" in refusal(tmp_path)
    whole = images.sif().read_bytes()
    for content, said in [
        (b"", "neither a SIF file nor"),
        (whole[:100], "is cut short"),
        (whole[:-1], f"it has {len(whole) - 1:,} of {len(whole):,} bytes"),
        (whole[:45] + b"11" + whole[47:], "is for s390x"),
    ]:
        (tmp_path / "bad.sif").write_bytes(content)
        assert said in refusal(tmp_path / "bad.sif")

    # An absolute link leads to the image's own file.
    (tmp_path / "box/usr/bin").mkdir(parents=True)
    (tmp_path / "box/bin").symlink_to("/usr/bin")
    (tmp_path / "box/usr/bin/sh").write_bytes(b"\x7fELF\2\2".ljust(18, b"\0") + struct.pack(">H", 22))
    assert "is for s390x" in refusal(tmp_path / "box")

    monkeypatch.setenv("PATH", str(tmp_path))
    assert "containers.module" in refusal(images.sif())
    record.remember(tmp_path, str(tmp_path / "gone.sif"))
    with pytest.raises(InputError, match=r"gone\.sif, which is missing"):
        opening.image_for(tmp_path, None, SITE, Home.from_environment(), print)


def test_an_image_is_read_once_and_known_again_as_a_copy_but_not_once_it_is_changed(tmp_path, monkeypatch):
    reads, checksum = [], plain_files.sha256
    monkeypatch.setattr(plain_files, "sha256", lambda path: reads.append(path) or checksum(path))
    cache, file = Cache(tmp_path / "cache"), tmp_path / "a.sif"
    file.write_bytes(bytes(1 << 17))
    first = identity(file, cache)
    assert identity(file, cache) == first and reads.count(file) == 1
    assert identity(Path(shutil.copy(file, tmp_path / "b.sif")), cache) == first
    file.write_bytes(bytes((1 << 17) - 1) + b"x")
    assert identity(file, cache) != first

    header = tmp_path / "box/usr/include/a.h"
    header.parent.mkdir(parents=True)
    header.write_text("1")
    os.utime(header, (0, 0))
    first = identity(tmp_path / "box", cache)
    assert identity(Path(shutil.copytree(tmp_path / "box", tmp_path / "copy")), cache) == first
    header.write_text("2")
    assert identity(tmp_path / "box", cache) != first


def test_the_binds_follow_links_and_never_hide_the_images_system(tmp_path):
    for name in ("home", "lustre/me"):
        (tmp_path / name).mkdir(parents=True)
    (tmp_path / "scratch").symlink_to("lustre")
    (tmp_path / "home/work").symlink_to(tmp_path / "scratch/me")
    wanted = [tmp_path / "home", tmp_path / "home/work", tmp_path / "missing", "/", "/usr"]
    words = runtime.command_prefix(Image(path="a.sif", identity=""), wanted, gpus=True)
    bound = [word for option, word in zip(words, words[1:]) if option == "--bind"]
    assert bound == [str(tmp_path / name) for name in ("home", "lustre/me", "scratch/me")]
    assert words[-2:] == ["--nv", "a.sif"]


def test_a_venv_of_the_images_usr_bin_python_is_not_run_by_the_hosts(tmp_path):
    sh(SYSTEM_PYTHON, "-m", "venv", "--without-pip", tmp_path)
    envs.refuse_if_it_needs_an_image(tmp_path)
    next(tmp_path.glob("lib/python3*")).rename(tmp_path / "lib/python3.8")
    (tmp_path / "pyvenv.cfg").write_text("home = /usr/bin\nversion = 3.8.10\n")
    with pytest.raises(InputError, match=r"is a venv of Python 3\.8, but"):
        envs.refuse_if_it_needs_an_image(tmp_path)


def test_a_venv_without_its_image_and_a_sif_file_that_this_user_cannot_mount(researcher):
    images.equip(researcher)
    researcher.env = images.new_env(researcher, "boxed", images.image("light"))
    said = researcher.run("submit", "six", status=2).stderr
    assert "name that with --image FILE" in said and "force-reinstall" not in said

    image = images.sif()
    if researcher.shell("test", "-w", "/dev/fuse").returncode:
        said = researcher.run("submit", "six", "--image", image, status=2).stderr
        assert "you may not mount" in said
        advice = re.search("`(.*)`", said)[1].replace("FOLDER", "unpacked")
        assert researcher.shell(*shlex.split(advice)).returncode == 0
        image = "unpacked"
    assert researcher.run("exec", "--image", image, *VERSION).stdout == f"{images.PYTHON}\n"
    assert not list(researcher.home.glob("runs/*"))


def test_a_wrapped_env_is_told_how_to_put_a_venv_on_its_sif_file(user):
    """As Tykky makes them: a SIF file, the env in a SquashFS file, and a script for each program."""
    if not os.access("/dev/fuse", os.W_OK):
        unavailable("mounting a SIF file needs FUSE")
    images.equip(user)
    inner = ["python3", "-m", "venv", "--without-pip", "/wrapped/env"]
    user.write("tree/env/lib/python3.12/site-packages/wrapped.py", "NAME = 'of the wrapped env'")
    sh(
        images.apptainer(),
        "exec",
        "--userns",
        "-B",
        f"{user.folder}/tree:/wrapped",
        images.image("light"),
        *inner,
    )
    tykky, image = user.folder / "tykky", images.sif()
    bind = f"{tykky}/img.sqfs:/wrapped:image-src=/"
    wrapper = (
        f'#!/bin/sh\nAPPTAINER_BIND={bind} exec apptainer -s exec {image} /wrapped/env/bin/python "$@"\n'
    )
    user.write("tykky/bin/python", wrapper, 0o755)
    sh(images.apptainer().with_name("mksquashfs"), user.folder / "tree", tykky / "img.sqfs")

    said = user.run("submit", "six", "--env", tykky, status=2).stderr
    *commands, settings, options = re.findall(r"(?m)^  (.*)", said)
    for command in commands:
        assert user.shell("bash", "-c", command).returncode == 0
    user.site(settings)
    user.run("submit", "six", *shlex.split(options))
    code = "import six, wrapped; print(wrapped.NAME)"
    assert user.run("exec", "--env", "ENV", "python", "-c", code).stdout == "of the wrapped env\n"
