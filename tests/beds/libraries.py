"""Third-party code from the registries, for the tests that need the real thing."""

import sys

from tests.beds import stacks
from tests.beds.machine import made_once, sh


def fmt_and_json():
    """An include folder with fmt and nlohmann's JSON."""
    return stacks.conda_prefix("fmt-and-json", "--no-deps", "fmt=11.2.0", "nlohmann_json=3.11.3") / "include"


def nvcc_13_5():
    """The first nvcc that has --concat."""

    def make(folder):
        sh(
            sys.executable,
            "-m",
            "pip",
            "install",
            "-q",
            "--target",
            folder,
            "nvidia-cuda-nvcc==13.5.79.post1",
        )

    return made_once("nvcc-13.5", make) / "nvidia/cu13/bin/nvcc"
