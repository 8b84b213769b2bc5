"""A CUDA package without torch that builds in about two seconds."""

import os
import subprocess

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext


class BuildWithNvcc(build_ext):
    def build_extension(self, extension):
        archs = os.environ["TCNN_CUDA_ARCHITECTURES"].split(";")
        flags = [f"-gencode=arch=compute_{arch},code=sm_{arch}" for arch in archs]
        subprocess.run(["nvcc", "-c", "kernel.cu", "-o", "kernel.o", "-Xcompiler=-fPIC", *flags], check=True)
        extension.extra_objects.append("kernel.o")
        super().build_extension(extension)


setup(
    name="tinykernel",
    version="1.0",
    packages=["tinykernel"],
    ext_modules=[Extension("tinykernel._native", ["native.c"], libraries=["cudart", "stdc++"])],
    cmdclass={"build_ext": BuildWithNvcc},
)
