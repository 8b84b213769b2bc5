"""A recipe's cmake build has needs of its own, and the Python package can do without it."""

import sys

import pytest

from tests.beds.machine import sh
from tests.beds.researcher import NO_GPU


@pytest.fixture
def origin(user):
    origin = user.repository()
    origin.commit({"CMakeLists.txt": 'cmake_minimum_required(VERSION 3.18)\nmessage(FATAL_ERROR "broken")\n'})
    return origin


def submit(user, origin, recipe, *options, **more):
    path = user.write("tinykernel.yaml", recipe)
    return user.json("submit", "--recipe", path, "--source", origin.url, *NO_GPU, *options, **more)


def test_a_library_that_only_cmake_needs_is_checked_before_queueing(user, origin):
    recipe = "cmake: {libraries: [nosuchlibrary]}"
    refused = submit(user, origin, recipe, "--no-fetch", status=1)
    finding = next(finding for finding in refused["findings"] if finding["level"] == "error")
    assert refused["run"] is None and "nosuchlibrary" in finding["found"] and "--no-cmake" in finding["fix"]
    submit(user, origin, recipe, "--no-fetch", "--no-cmake", "--dry-run")


def test_when_only_cmake_fails_the_advice_is_to_leave_it_out(user, origin):
    assert "--no-cmake" in submit(user, origin, "cmake: {}", status=1)["fix"]
    files = submit(user, origin, "cmake: {}", "--no-cmake")["files"]
    assert files["from_cache"] == files["done"] and user.edition() == 1


def test_when_the_wheel_fails_too_that_is_not_the_advice(user, origin):
    origin.commit({"kernel.cu": "not CUDA\n"})
    assert "--no-cmake" not in submit(user, origin, "cmake: {}", status=1)["fix"]


def test_cmake_finds_the_libraries_of_a_toolkit_from_wheels(user, origin):
    """The wheels have no libcudart.so, and cmake looks for it beside the real nvcc."""
    lists = """\
cmake_minimum_required(VERSION 3.18)
project(tiny C)
find_package(CUDAToolkit REQUIRED)
file(WRITE ${CMAKE_BINARY_DIR}/main.c "int cudaGetLastError(); int main() { return cudaGetLastError(); }")
add_executable(tiny ${CMAKE_BINARY_DIR}/main.c)
target_link_libraries(tiny CUDA::cudart CUDA::cuda_driver)
"""
    origin.commit({"CMakeLists.txt": lists})
    wheels = user.folder / "wheels"
    parts = "cuda-toolkit[nvcc,cccl,cudart,crt,nvvm]==13.0.*"
    sh(sys.executable, "-m", "pip", "install", "--target", wheels, parts)
    user.site(f"stacks: {{name: wheels, cuda_home: {wheels}/nvidia/cu13}}")
    run = submit(user, origin, "cmake: {}", "--no-fetch", env={"CUDAToolkit_ROOT": "/another/cuda"})
    assert run["state"] == "installed"
    assert f"Found CUDAToolkit: {wheels}" in "".join(
        log.read_text() for log in user.run_folder(run).glob("*.log")
    )


def write_cmake_package(user):
    pyproject = """\
[build-system]
requires = ["scikit-build-core"]
build-backend = "scikit_build_core.build"
[project]
name = "bycmake"
version = "1"
"""
    lists = """\
cmake_minimum_required(VERSION 3.18)
project(bycmake CUDA)
add_library(kernels SHARED kernel.cu)
target_compile_options(kernels PRIVATE -isystem=${CMAKE_SOURCE_DIR}/include)
install(TARGETS kernels DESTINATION bycmake)
"""
    user.write("bycmake/pyproject.toml", pyproject)
    user.write("bycmake/CMakeLists.txt", lists)
    user.write("bycmake/bycmake/__init__.py", "")
    user.write("bycmake/include/value.h", "#define VALUE 1\n")
    user.write("bycmake/kernel.cu", "#include <value.h>\n__global__ void fill(int* out) { *out = VALUE; }\n")


def test_a_cuda_library_that_cmake_links_counts_as_the_packages_own(user):
    write_cmake_package(user)
    run = user.json("submit", "./bycmake", *NO_GPU)
    assert "the wheel holds sm_86" in (user.run_folder(run) / "build.log").read_text()


def test_a_cuda_file_with_a_system_include_folder_comes_from_the_cache_until_a_header_changes(user):
    def cached_files():
        return user.json("submit", "./bycmake", *NO_GPU)["ways"].get("cached", [])

    write_cmake_package(user)
    assert cached_files() == []
    user.write("bycmake/bycmake/__init__.py", "# Only Python changes.\n")
    assert cached_files() == ["kernel.cu"]
    user.write("bycmake/include/value.h", "#define VALUE 2\n")
    assert cached_files() == []
