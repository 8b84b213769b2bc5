"""The benchmark that compares machine code sees every kernel of a library."""

import os

from benchmarks.shortcuts import kernels_in
from tests.beds import stacks
from tests.beds.machine import sh


def test_sources_of_one_name_all_count(tmp_path, monkeypatch):
    toolkit, compiler = stacks.cuda11_toolkit()
    monkeypatch.setenv("PATH", f"{toolkit}/bin{os.pathsep}{os.environ['PATH']}")
    monkeypatch.chdir(tmp_path)
    nvcc = ["nvcc", "-ccbin", str(compiler), "-arch=sm_86", "-lineinfo", "-Xcompiler=-fPIC"]
    for factor in (3, 5):
        (tmp_path / "kernel.cu").write_text(f"__global__ void by{factor}(float* x) {{ *x *= {factor}; }}\n")
        sh(*nvcc, "-c", "kernel.cu", "-o", f"{factor}.o")
    sh(*nvcc, "-shared", "--cudart=none", "3.o", "5.o", "-o", "both.so")
    assert list(kernels_in(tmp_path / "both.so").values()) == [1, 1]
