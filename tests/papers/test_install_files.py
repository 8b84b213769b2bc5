"""Reading requirements files, conda files and pyproject.toml, and what bad ones are told."""

from pathlib import Path

import pytest

from orchestrator.errors import InputError
from orchestrator.projects import finding, fitting
from orchestrator.projects.listing import Listing
from orchestrator.projects.reading import read_install_files
from tests.papers.lookalikes import HOST, extension, write

REQUIREMENTS = f"""\
# training
--extra-index-url https://wheels.example.org/simple
-f wheels
-r more/base.txt
imageio[ffmpeg]==2.31.0  # video
pywin32; sys_platform == "win32"
git+{HOST}grid@v1.2#subdirectory=bindings/torch
git+{HOST}old.git#egg=Old_Style
scan @ git+{HOST}scan@main
-e ./ops
submodules/knn
"""
ENVIRONMENT = """\
name: paper
channels: [pytorch, conda-forge, nodefaults]
dependencies:
  - python=3.10
  - pytorch=2.1.2=py3.10_cuda11.8_cudnn8.7.0_0
  - conda-forge::tqdm
  - numpy >=1.24, <2
  - pip:
    - --find-links https://wheels.example.org/torch-2.1.html
    - -r more/base.txt
    - ./ops
"""
PYPROJECT = f"""\
[project]
name = "paper"
requires-python = ">=3.11"
dependencies = ["torch>=2.5", "einops", "ops"]

[project.optional-dependencies]
compile = ["conv"]
plots = ["matplotlib"]

[tool.uv]
no-build-isolation-package = ["conv"]
override-dependencies = ["einops==0.7.0"]
constraint-dependencies = ["numpy<2"]
extra-build-variables = {{ conv = {{ FORCE_BUILD = "TRUE" }} }}

[tool.uv.sources]
torch = {{ index = "nightly" }}
conv = {{ git = "{HOST}conv", tag = "v1", subdirectory = "py" }}
ops = {{ path = "ops", editable = true }}

[[tool.uv.index]]
name = "nightly"
url = "https://wheels.example.org/nightly"
explicit = true
"""
SAMPLES = {"requirements.txt": REQUIREMENTS, "paper.yaml": ENVIRONMENT, "pyproject.toml": PYPROJECT}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    included = {"more/base.txt": "-c limits.txt\nnumpy>=1.24\n", "more/limits.txt": "pillow<11\n"}
    return write(tmp_path, {**SAMPLES, **included, "ops/setup.py": "", "submodules/knn/setup.py": ""})


def read(name, *extras):
    listing = Listing()
    read_install_files([Path(name).absolute()], listing, Path.cwd(), extras)
    return listing


def asked(listing):
    wanted = fitting.merged(fitting.for_python(listing.requirements, "3.11.2"))
    return {"-e " * each.editable + each.what.replace(str(Path.cwd()), "."): each.place for each in wanted}


def test_a_requirements_file(project):
    listing = read("requirements.txt")
    assert asked(listing) == {
        "numpy>=1.24": "more/base.txt:2",
        "imageio[ffmpeg]==2.31.0": "requirements.txt:5",
        f"git+{HOST}grid@v1.2#subdirectory=bindings/torch": "requirements.txt:7",
        f"old-style @ git+{HOST}old.git": "requirements.txt:8",
        f"scan @ git+{HOST}scan@main": "requirements.txt:9",
        "-e ./ops": "requirements.txt:10",
        "./submodules/knn": "requirements.txt:11",
    }
    assert [each.what for each in listing.constraints] == ["pillow<11"]
    links = f"--find-links={project.as_uri()}/wheels"
    assert listing.pip_options == ["--extra-index-url=https://wheels.example.org/simple", links]


def test_a_conda_file_under_any_name():
    Path("paper.yaml").rename("my-env")
    listing = read("my-env")
    assert asked(listing) == {"numpy>=1.24": "more/base.txt:2", "./ops": "my-env:11"}
    versions = {each.name: each.specifier for each in listing.conda}
    assert versions == {"pytorch": "==2.1.2.*", "tqdm": "", "numpy": "<2,>=1.24"}
    assert (listing.python.specifier, listing.channels) == ("==3.10.*", ["pytorch", "conda-forge"])
    assert listing.pip_options == ["--find-links=https://wheels.example.org/torch-2.1.html"]


def test_pyproject_with_uvs_tables():
    listing = read("pyproject.toml")
    conv = f"conv @ git+{HOST}conv@v1#subdirectory=py"
    assert set(asked(listing)) == {"torch>=2.5", "einops==0.7.0", "-e ./ops", conv}
    assert asked(listing)[conv] == "pyproject.toml:18"
    assert [each.variables for each in listing.requirements if each.variables] == [{"FORCE_BUILD": "TRUE"}]
    assert [each.what for each in listing.constraints] == ["numpy<2"]
    assert listing.pip_options == ["--find-links=https://wheels.example.org/nightly/torch/"]
    assert set(asked(read("pyproject.toml", "plots"))) - set(asked(listing)) == {"matplotlib"}


def test_an_extra_that_compiles_is_not_chosen_for_the_user_if_it_has_alternatives():
    text = '[project.optional-dependencies]\ngpu = ["ops"]\n[tool.uv]\nno-build-isolation-package = ["ops"]\n'
    Path("p.toml").write_text(text)
    assert set(asked(read("p.toml"))) == {"ops"}
    Path("p.toml").write_text(text + 'conflicts = [[{extra = "gpu"}, {extra = "cpu"}]]')
    assert not asked(read("p.toml"))


def test_pixis_channels_versions_and_extras():
    conda = '[dependencies]\ntqdm = {channel = "lab", version = ">=4"}\n'
    Path("pixi.toml").write_text(
        conda + '[pypi-dependencies]\na = "*"\nb = {version = ">=1", extras = ["c"]}'
    )
    listing = read("pixi.toml")
    assert [spec.text for spec in listing.conda] == ["lab::tqdm >=4"]
    assert [each.what for each in listing.requirements] == ["a", "b[c]>=1"]


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),  # As PowerShell's `pip freeze >` does.
        lambda text: text.replace("\n", "  \n").rstrip().encode(),
    ],
    ids=["crlf", "bom", "utf-16", "spaces"],
)
def test_files_as_people_save_them(name, save):
    clean = read(name)
    Path(name).write_bytes(save(SAMPLES[name]))
    assert read(name) == clean


BAD_FILES = [
    ("r.txt", "tqdm\n-r more/bass.txt", "r.txt:2: there is no file more/bass.txt", "base.txt"),
    ("r.txt", "tqdm\n-r more/../r.txt", "r.txt:2: a loop of includes: r.txt includes r.txt", "Remove"),
    ("r.txt", "tqdm\n--find-link5 x", "r.txt:2: unknown option --find-link5", "--find-links"),
    ("r.txt", "--no-build-isolation", "r.txt:1: unknown option", "always builds against"),
    ("r.txt", "tqdm\n\nnumpy=1.24", "r.txt:3: 'numpy=1.24' is not a requirement", "=="),
    ("r.txt", "pip install numpy", "r.txt:1: 'pip install numpy' is not", "Leave out the command"),
    ("r.txt", "a; python_version <", "r.txt:1: ", "Write one on each line"),
    ("r.txt", "-r https://example.org/r.txt", "r.txt:1: includes a URL", "Download"),
    ("r.txt", "hg+https://example.org/x", "r.txt:1: only git", "Check it out"),
    ("r.txt", f"a @ git+{HOST}a\na @ git+{HOST}fork", "r.txt:2: a comes from", "Remove one"),
    ("r.txt", "tqdm\n# caf\udce9", "r.txt:2: not UTF-8", "Save the file"),
    ("e.yml", "dependencies:\n- tqdm\n- pip:\n  - -r none.txt", "e.yml:4: there is no file", "Check"),
    ("e.yml", "dependencies:\n- pip: tqdm", "e.yml:2: 'pip' must be a list", "dash"),
    ("e.yml", f"dependencies:\n- git+{HOST}a", "e.yml:2: ", "`- pip:`"),
    ("e.yml", "dependences:\n- tqdm", "e.yml:1: this is no conda environment file", "spelling"),
    ("p.toml", '[project]\ndependencies = "tqdm"', "p.toml:2: 'dependencies' must be a list", "Correct"),
    ("p.toml", '[project]\ndependencies = [\n"a",\n"b=1"]', "p.toml:4: 'b=1' is not a requirement", "=="),
    ("p.toml", "[project]\ndependencies = [\n", "p.toml:2: ", "Correct the TOML"),
    ("p.TOML", "```toml\n[project]\n```", "p.TOML:1: ", "Remove the ```"),
    ("p.toml", '[project]\nname\u00a0= "a"', "p.toml:2: ", "special spaces"),
    ("p.toml", '[project]\rname = "a"\r', "p.toml:1: ", "line ends"),
    (
        "p.toml",
        PYPROJECT.replace('name = "nightly"', 'name = "nighty"'),
        "p.toml:17: there is no index",
        "nighty",
    ),
]


@pytest.mark.parametrize(("name", "text", "start", "fix"), BAD_FILES, ids=lambda value: repr(value)[1:25])
def test_bad_input_gets_its_line_the_cause_and_a_fix(name, text, start, fix):
    Path(name).write_bytes(text.encode(errors="surrogateescape"))
    with pytest.raises(InputError) as refusal:
        asked(read(name))
    assert refusal.value.message.startswith(start)
    assert fix in refusal.value.fix


@pytest.mark.parametrize(
    ("files", "found"),
    [
        ({"requirements.txt": "a", "requirements-dev.txt": "b", "config.yaml": "a: 1"}, ["requirements.txt"]),
        ({"x.yml": "dependencies:\n- pip: [-r requirements.txt]", "requirements.txt": "a"}, ["x.yml"]),
        ({"x.yml": "dependencies: [a]", "requirements.txt": "a"}, ["requirements.txt", "x.yml"]),
        ({"requirements/runtime.txt": "a", "requirements/docs.txt": "b"}, ["requirements/runtime.txt"]),
        ({"requirements.txt": "a", "pyproject.toml": "[project]"}, ["requirements.txt"]),
        ({"pyproject.toml": "[tool.black]"}, []),
    ],
)
def test_finding_the_install_file(project, files, found):
    folder = write(project / "clone", files)
    assert finding.install_files(folder) == [folder / name for name in found]


def test_finding_extensions_that_no_file_lists(project):
    folder = project / "clone"
    for place in ("models/ops", "models/ops/third_party/inner", "tests/ops", "examples/demo", ".venv/src/x"):
        write(folder / place, extension("ops"))
    write(folder / "tools", {"setup.py": "from setuptools import setup\nsetup()"})
    assert list(finding.extension_folders(folder)) == [folder / "models/ops"]
