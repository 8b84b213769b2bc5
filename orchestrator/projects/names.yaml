# What the names in install files mean. Each list is words with spaces between.

# The package index has these names, but not for the package that research code means by them.
traps:
  apex: a toolkit for Pyramid web applications, not NVIDIA's Apex
  clip: another project, a clipboard manager, not OpenAI's CLIP
  kaolin: a placeholder, not NVIDIA's Kaolin
  ldm: a finder of face landmarks, not latent diffusion
  lietorch: another project than the LieTorch of DROID-SLAM
  raymarching: a generator of GLSL shaders, not the extension of NeRF projects
  simple-knn: a kNN classifier, not the extension of Gaussian splatting

# Each release of these works with one release of torch.
follow_torch: torchaudio torchdata torchtext torchvision triton pytorch-triton torchtriton xformers

conda:
  # hpcbuild chooses the compilers, and torch brings its own CUDA libraries. Shell patterns.
  toolchain: >-
    cuda cuda-[a-oq-z]* cuda-profiler-api cudatoolkit cudatoolkit-dev cudnn libcublas* libcufft* libcufile* libcurand*
    libcusolver* libcusparse* libnpp* libnvjitlink* libnvjpeg* nccl nvcc_* nsight-compute pytorch-cuda pytorch-mutex
    cpuonly gcc gcc_* gxx gxx_* c-compiler cxx-compiler compilers binutils* sysroot_* kernel-headers_* libtorch
  # Parts of a Python installation, which an env that exists has or does not need.
  base: >-
    _* pip setuptools wheel python_abi ca-certificates openssl libgcc* libstdcxx* libgomp ld_impl_* libffi ncurses
    readline sqlite libsqlite tk xz zlib libzlib bzip2 libuuid tzdata
  # Python packages that have the same name on the package index. conda's other names are never looked up there,
  # since many belong to unrelated projects.
  same_on_index: >-
    absl-py addict aiohttp albumentations attrs av beautifulsoup4 biopython black boto3 certifi cffi
    charset-normalizer click cloudpickle cmake colorama configargparse cycler cython dask datasets decorator dill
    easydict einops filelock fire flake8 flask fsspec ftfy future gdown gitpython gradio h5py huggingface-hub
    hydra-core idna imageio imageio-ffmpeg ipdb ipykernel ipython ipywidgets isort jinja2 joblib jupyter jupyterlab
    lmdb loguru lxml markupsafe matplotlib ml-collections mpmath mypy natsort networkx ninja nltk notebook numba numpy
    omegaconf open3d openpyxl packaging pandas pillow plotly plyfile protobuf psutil pyarrow pybind11 pycocotools
    pydantic pygments pyparsing pytest python-dateutil pytz pyyaml rdkit regex requests rich safetensors scikit-image
    scikit-learn scipy seaborn sentencepiece shapely six sympy tabulate tensorboard tensorboardx termcolor tifffile
    tokenizers toml tqdm transformers trimesh typer typing-extensions tyro urllib3 wandb xarray yacs yapf zarr
  renamed:
    matplotlib-base: matplotlib
    msgpack-python: msgpack
    opencv: opencv-python-headless
    py-opencv: opencv-python-headless
    pytables: tables
    python-lmdb: lmdb
  # These need torch, so conda would bring a second one. They always come from the index.
  with_torch:
    accelerate: accelerate
    diffusers: diffusers
    flash-attn: flash-attn
    fvcore: fvcore
    iopath: iopath
    kornia: kornia
    lightning: lightning
    lpips: lpips
    pyg: torch-geometric
    pytorch: torch
    pytorch-cluster: torch-cluster
    pytorch-geometric: torch-geometric
    pytorch-gpu: torch
    pytorch-lightning: pytorch-lightning
    pytorch-scatter: torch-scatter
    pytorch-sparse: torch-sparse
    pytorch-spline-conv: torch-spline-conv
    timm: timm
    torchaudio: torchaudio
    torchdata: torchdata
    torchmetrics: torchmetrics
    torchtext: torchtext
    torchtriton: triton
    torchvision: torchvision
    xformers: xformers
