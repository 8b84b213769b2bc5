"""What the probes found."""

import posixpath
from typing import Optional

from orchestrator.config.site import Stack
from orchestrator.config.values import Model
from orchestrator.model.findings import Finding
from orchestrator.model.image import Image
from orchestrator.payload.records.spec import Layout, Tools


class Torch(Model):
    version: str
    cuda: Optional[str]
    folder: str
    identity: str


class TorchGpus(Model):
    machine_code: tuple[int, ...]
    ptx: tuple[int, ...] = ()
    buildable: tuple[int, ...] = ()
    """What its cpp_extension accepts in TORCH_CUDA_ARCH_LIST. Empty if that could not be read."""


class EnvFacts(Model):
    python: str
    prefix: str
    site_packages: str
    version: str
    abi: str
    is_private: bool
    libstdcxx: str
    torch: Optional[Torch]
    packages: dict[str, str]
    path: tuple[str, ...] = ()
    """The folders that its Python imports from."""
    cpu: str = ""
    """The CPU architecture on which its Python runs."""
    image: Optional[Image] = None
    """Set if it lives on one. Its Python's paths outside the prefix are then the image's."""

    @property
    def name(self) -> str:
        return posixpath.basename(self.prefix)

    @property
    def torch_identity(self) -> str:
        return self.torch.identity if self.torch else "none"

    @property
    def layout(self) -> Layout:
        return Layout(self.prefix, self.site_packages, self.python)


class Machine(Model):
    cpu: str
    glibc: str


class Toolkit(Model):
    nvcc: str
    version: str
    archs: tuple[int, ...]
    suffixed_archs: Optional[tuple[str, ...]] = None
    """Like 90a and 100f. None until nvcc has been asked."""
    max_gcc: Optional[int]
    include_dirs: tuple[str, ...] = ()
    library_dirs: tuple[str, ...] = ()
    fetched: bool = False
    """It lives, or will live, in hpcbuild's own space."""


class Compiler(Model):
    cc: str
    cxx: str
    version: str
    fetched: bool = False


class StackFacts(Model):
    """What a job sees after a stack's modules."""

    stack: Stack
    error: Optional[str] = None
    loses_env: bool = False
    """The error is that the env does not work after the modules."""
    toolkits: tuple[Toolkit, ...] = ()
    compilers: tuple[Compiler, ...] = ()
    nvcc_on_path: Optional[str] = None
    ninja: Optional[str] = None
    cmake_version: Optional[str] = None
    stub_dirs: tuple[str, ...] = ()
    """Folders on LD_LIBRARY_PATH that hold a stand-in for the driver."""


class Toolchain(Model):
    stack: Stack
    toolkit: Toolkit
    compiler: Compiler

    @property
    def flags(self) -> dict[str, str]:
        """The compiler flags that the site sets, like CXXFLAGS."""
        return {name: value for name, value in self.stack.env.items() if name.endswith("FLAGS")}


class Gpu(Model):
    name: str
    arch: int
    queue: Optional[str] = None
    driver: Optional[str] = None
    spelling: Optional[str] = None
    """The site's own name for it, like a100_80gb."""

    def __str__(self) -> str:
        return self.name if self.name == f"sm_{self.arch}" else f"{self.name} (sm_{self.arch})"


class Partition(Model):
    name: str
    is_default: bool = False
    max_time: Optional[int] = None
    cores: int
    memory: int
    gpus: tuple[str, ...] = ()
    """GRES types or features; an empty name is a GPU whose model Slurm does not tell."""
    has_gres: bool = False
    gpu_features: tuple[str, ...] = ()
    """Those of `gpus` that are node features, and so are asked for as a constraint."""


class Cluster(Model):
    """What the scheduler says of itself."""

    partitions: dict[str, Partition] = {}
    accounts: tuple[str, ...] = ()
    default_account: Optional[str] = None
    any_gpu_request: tuple[str, ...] = ()
    """The options that ask for one GPU of any type."""
    local_gpus: tuple[Gpu, ...] = ()
    foreign_cpus: dict[str, str] = {}
    """The CPU architecture of each partition that has no node of the login node's."""


class Facts(Model):
    """All that the planner knows beyond the request, the graph and the site."""

    run: str
    time: float
    env: EnvFacts
    machine: Machine
    cluster: Cluster = Cluster()
    unreachable: Optional[Finding] = None
    """Why the scheduler has told nothing of the cluster."""
    gpus: tuple[Gpu, ...] = ()
    """Those to build for."""
    torch_gpus: Optional[TorchGpus] = None
    torch_error: Optional[str] = None
    """Why the env's torch cannot be imported."""
    toolchain: Optional[Toolchain] = None
    tools: Optional[Tools] = None
    library_dirs: dict[str, str] = {}
    """For each library that the packages link, the folder that holds it."""
    has_driver_stub: bool = False
    stub_dirs: tuple[str, ...] = ()
    store: str
    ccache_dir: str = ""
    own_templates: Optional[str] = None
    """A digest of the user's copies of the templates that run a build."""
