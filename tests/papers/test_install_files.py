"""Reading requirements files, conda files and pyproject.toml, and what bad ones are told."""

import hashlib
import json
from pathlib import Path

import pytest

from orchestrator.config.request import Request
from orchestrator.errors import InputError
from orchestrator.model.graph import IndexWheel
from orchestrator.payload.records.index_rules import IndexRules, ProjectIndex
from orchestrator.projects import finding, fitting, poetry
from orchestrator.projects.listing import Listing
from orchestrator.projects.pyproject import TomlFile
from orchestrator.projects.reading import read_install_files
from orchestrator.resolving import identity
from orchestrator.resolving.requirements import Root
from orchestrator.sources.metadata import distribution_in
from tests.papers.lookalikes import HOST, write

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
    assert listing.pip_options == [
        "--find-links=https://wheels.example.org/nightly/torch/",
        "--index-of=torch=https://wheels.example.org/nightly",
        "--override=einops==0.7.0",
    ]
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


def said(listing):
    return "\n".join(each.found for each in listing.findings)


def test_pixis_features_targets_and_indexes():
    Path("pixi.toml").write_text("""
        pypi-dependencies = {a = "==1", pinned = {index = "https://lab.example.org/simple"}}
        pypi-options = {extra-index-urls = ["https://first.example.org/simple"]}
        target.linux.pypi-dependencies = {a = "==2"}
        target.unix.pypi-dependencies = {b = "*"}
        target.win-64.pypi-dependencies = {windows = "*"}
        feature.gpu = {channels = ["lab"], pypi-dependencies = {c = "*"}}
        feature.lint.pypi-dependencies = {d = "*"}
        environments = {default = ["gpu"], lint = {features = ["lint"], no-default-feature = true}}
        activation.env = {A = "1"}
    """)
    listing = read("pixi.toml")
    assert (set(asked(listing)), listing.channels) == ({"a==2", "b", "c", "pinned"}, ["lab"])
    rules = IndexRules(listing.pip_options)
    assert rules.pinned == {"pinned": ProjectIndex("https://lab.example.org/simple")}
    assert rules.first == [ProjectIndex("https://first.example.org/simple")]
    assert said(listing) == "pixi.toml:10: 'activation' is not read, and has no effect"
    assert set(asked(read("pixi.toml", "lint"))) == {"d"}


@pytest.mark.parametrize(
    ("constraint", "specifier"),
    [
        ("^1.2.3", "<2,>=1.2.3"),
        ("^0.2.3", "<0.3,>=0.2.3"),
        ("^0.0.3", "<0.0.4,>=0.0.3"),
        ("^0.0", "<0.1,>=0.0"),
        ("^0", "<1,>=0"),
        ("~1.2.3", "<1.3,>=1.2.3"),
        ("~1", "<2,>=1"),
        ("~=1.2", "~=1.2"),
        ("1.2.*", "==1.2.*"),
        ("2.0.1+cu118", "==2.0.1+cu118"),
        (">= 1.2 < 1.5, !=1.3", "!=1.3,<1.5,>=1.2"),
        ("*", ""),
    ],
)
def test_poetrys_versions(constraint, specifier):
    assert poetry.as_specifier(constraint, "here") == specifier


POETRY = f"""\
[tool.poetry]
package-mode = false
name = "Poem"
[tool.poetry.dependencies]
python = "^3.10"
Tool = {{version = "^1.0", extras = ["fast"]}}
private = {{version = "*", source = "lab"}}
split = [{{version = "1.0", python = "<3.11"}}, {{version = "2.0", python = ">=3.11"}}]
windows = {{version = "*", platform = "win32"}}
plots = {{version = "*", optional = true}}
ops = {{git = "{HOST}ops", branch = "main"}}
[tool.poetry.extras]
Nice_Plots = ["plots"]
[tool.poetry.group.test.dependencies]
checker = "~2.1"
[tool.poetry.group.docs]
optional = true
dependencies = {{writer = "*"}}
[[tool.poetry.source]]
name = "lab"
url = "https://lab.example.org/simple"
priority = "explicit"
[build-system]
requires = ["poetry-core"]
"""
POETRY_LOCK = f"""\
[[package]]
name = "tool"
version = "1.4"
dependencies.base = ">=1"
dependencies.speed = {{version = "*", optional = true, markers = 'extra == "fast"'}}
dependencies.unwanted = {{version = "*", optional = true}}
dependencies.colorama = {{version = "*", markers = 'sys_platform == "win32"'}}
extras = {{fast = ["speed (>=1)"], other = ["unwanted"]}}
[[package]]
name = "private"
version = "0.5"
files = [{{file = "private-0.5-py3-none-any.whl", hash = "sha256:abc"}}]
source = {{type = "legacy", url = "https://lab.example.org/simple", reference = "lab"}}
[[package]]
name = "ops"
version = "0"
source = {{type = "git", url = "{HOST}ops", reference = "main", resolved_reference = "1234abc"}}
""" + "".join(
    f'[[package]]\nname = "{name}"\nversion = "{version}"\npython-versions = "{python}"\n'
    for name, version, python in map(
        str.split,
        "base 1 >=3.8,base 2 >=3.12,speed 3 *,unwanted 1 *,colorama 1 *,split 1.0 *,split 2.0 *,"
        "windows 1 *,plots 4 *,checker 1.9 *,writer 1 *".split(","),
    )
)


def test_poetrys_tables():
    Path("pyproject.toml").write_text(POETRY)
    listing = read("pyproject.toml")
    wanted = {"tool[fast]<2,>=1.0", "private", "split==2.0", "checker<2.2,>=2.1", f"ops @ git+{HOST}ops@main"}
    assert (set(asked(listing)), listing.python.specifier) == (wanted, "<4,>=3.10")
    assert list(IndexRules(listing.pip_options).pinned) == ["private"] and not said(listing)
    assert set(asked(read("pyproject.toml", "nice-plots", "docs"))) == {*wanted, "plots", "writer"}
    assert not TomlFile(Path("pyproject.toml")).is_package and distribution_in(Path.cwd()) == "poem"


def test_poetrys_lock_holds_where_the_project_has_not_moved_on():
    write(Path.cwd(), {"pyproject.toml": POETRY, "poetry.lock": POETRY_LOCK})
    listing = read("pyproject.toml")
    locked = {"tool[fast]==1.4", "base==1", "speed==3", "private==0.5", "split==2.0"}
    assert set(asked(listing)) == {*locked, f"ops @ git+{HOST}ops@1234abc", "checker<2.2,>=2.1"}
    assert [each.hashes for each in listing.requirements if each.hashes] == [("abc",)]
    assert "has checker==1.9, and pyproject.toml:15 asks for" in said(listing)


@pytest.mark.parametrize(
    "text",
    [
        "# platform: linux-64\nbzip2=1.0.8=h7b_0\npython=3.11.5=h95_0\nsix=1.16.0=pyhd_1\nyacs=0.1.8=pypi_0\n",
        "# packages in environment at /opt/conda:\n#\n# Name Version Build Channel\nbzip2  1.0.8  h7b_0\n"
        "python  3.11.5  h95_0\nsix  1.16.0  pyhd_1  conda-forge\nyacs  0.1.8  pypi_0  pypi\n",
        "@EXPLICIT\nhttps://c.example.org/lab/linux-64/bzip2-1.0.8-h7b_0.conda#ab\nyacs=0.1.8=pypi_0\n"
        "https://c.example.org/lab/linux-64/python-3.11.5-h95_0.tar.bz2\n"
        "https://c.example.org/lab/noarch/six-1.16.0-pyhd_1.conda\n",
    ],
    ids=["export", "table", "explicit"],
)
def test_a_list_from_conda_under_the_name_of_pips_file(text):
    Path("requirements.txt").write_bytes(text.replace("\n", "\r\n").encode("utf-16"))
    listing = read("requirements.txt")
    assert [each.what for each in fitting.for_any_env(listing, "3.11")] == ["yacs==0.1.8", "six==1.16.0.*"]
    assert [spec.text for spec in listing.conda] == ["bzip2=1.0.8=h7b_0", "six=1.16.0=pyhd_1"]
    assert listing.python.specifier == "==3.11.5.*"


def test_condas_brackets_and_alternatives():
    specs = ["six[version='<1.16']", "a[build=py_0,version='>=1,<2']", "b 0.8.9|0.8.10", "toml=0.10.1=py_0"]
    Path("e.yml").write_text(json.dumps({"dependencies": specs}))
    assert [spec.specifier for spec in read("e.yml").conda] == ["<1.16", "<2,>=1", "==0.8.10", "==0.10.1.*"]


def test_a_freeze_of_a_conda_env():
    Path("r.txt").write_text(
        "numpy @ file:///croot/numpy_1600000000004/dist/numpy-1.26.4-cp311-cp311-linux_x86_64.whl#sha256=00\n"
        "six @ file:///tmp/build/0a0a/six_1600000000003/work\n"
        "conda==23.1.0\nmkl-service==2.4.0\nmkl-fft @ file:///croot/mkl_fft_1600000000001/work\ntqdm==4.64.1\n"
    )
    listing = read("r.txt")
    assert set(asked(listing)) == {"numpy==1.26.4", "six", "tqdm==4.64.1"}
    assert "r.txt:3: conda, mkl-service, mkl-fft came with" in said(listing)


def test_find_links_that_are_not_beside_the_file_start_at_the_project(project):
    write(project, {"requirements/base.txt": "-f wheels\nsix\n", "wheels/six.whl": ""})
    assert read("requirements/base.txt").pip_options == [f"--find-links={project.as_uri()}/wheels"]


@pytest.mark.parametrize(("digest", "levels"), [(hashlib.sha512(b"wheel").hexdigest(), []), ("0", ["error"])])
def test_a_hash_of_another_kind_is_checked_too(digest, levels):
    write(Path.cwd(), {"r.txt": f"six==1 --hash=sha512:{digest}", "six.whl": "wheel"})
    root = Root(Request(), (), hashes=read("r.txt").requirements[0].hashes)
    node = IndexWheel(name="six", version="1", request=Request(), url="six.whl", sha256="", wheel="six.whl")
    assert [each.level for each in identity.unchecked_hashes(root, node)] == levels


@pytest.mark.parametrize(
    ("name", "text", "key"),
    [
        ("p.toml", "[project]\n[tool.uv]\nresolution = 'lowest'", "p.toml:3: 'resolution'"),
        ("p.toml", "[tool.poetry.dependencies]\n\na = {allow-prereleases = true}", "p.toml:3: 'allow-pre"),
        ("e.yml", "dependencies: [a]\n\nplatforms: [b]", "e.yml:3: 'platforms'"),
        ("r.txt", "a\n\n--use-feature=fast-deps", "r.txt:3: --use-feature"),
    ],
)
def test_a_key_that_is_not_read_is_named(name, text, key):
    Path(name).write_text(text)
    assert said(read(name)).startswith(key)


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
    ("r.txt", "--require-hashes\nsix", "r.txt:2: there is no --hash", "Add the hashes"),
    ("r.txt", "six==${NOT_SET_HERE}", "r.txt:1: ", "Set the variable NOT_SET_HERE"),
    ("p.toml", '[tool.poetry.dependencies]\na = "^one"', "p.toml:2: '^one' is not a version", "Correct"),
    ("p.toml", '[tool.poetry.dependencies]\na = {source = "x"}', "p.toml:2: there is no source", "Add it"),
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
