"""YAML that is valid but loses part of what was typed is named at its line. Its look-alikes still work."""

import pytest

from orchestrator.config import catalog
from orchestrator.config.document import read_document
from orchestrator.errors import InputError, InputWarning
from orchestrator.home import SHIPPED
from tests.beds.machine import PROJECT

pytestmark = pytest.mark.filterwarnings("error::orchestrator.errors.InputWarning")

EDIT = "edits:\n  - file: a\n"
QUEUE = "queues:\n  a:\n"
STACK = "scheduler: local\nstacks:\n  name: a\n"
PACKAGE = "packages:\n  - envs: a\n"


@pytest.fixture
def read(home, write):
    def read(content):
        file = write("file.yaml", f"{content}\n")
        if content.startswith("packages"):
            return catalog.read_manifest(file)
        is_site = content.startswith(("queues", "scheduler"))
        return (catalog.find_site if is_site else catalog.find_recipe)(home, str(file))

    return read


@pytest.mark.parametrize(
    ("content", "line", "said"),
    [
        (EDIT + "    find: x\n    replace: #  define WARP 32", 4, "as a comment"),
        (EDIT + "    find: x\n    replace:\n      #include <a>\n      x", 4, "as a comment"),
        (EDIT + "    find: x\n    replace:\n      # new\n      #include <a>", 4, "as a comment"),
        (EDIT + "    find: x\n    replace: |\n    #include <a>", 4, "as a comment"),
        (EDIT + "    find: x\n    when:\n      setup_lacks: #if 0", 5, "as a comment"),
        (EDIT + "    find: nullptr\n    replace: NULL", 4, "NULL as nothing"),
        (EDIT + "    find: NULL\n    replace: nullptr", 3, "NULL as nothing"),
        (EDIT + "    find: x\n    replace: &y + 1", 4, "drops the leading '&y'"),
        (EDIT + "    find: x\n    replace: ! done", 4, "drops the leading '!'"),
        (EDIT + "    find: x\n    when:\n      torch: >2", 5, "leading >"),
        ("edits: {file: a, find: f(a, b)}", 1, "'b)' stands alone"),
        ("cmake:\n  options: -DA=1 -DB=2", 2, "as one value"),
        ("cmake:\n  options:\n    -DA=1\n    -DB=2", 3, "as one value"),
        ("cmake:\n  options: >-\n    -DA=1\n    -DB=2", 2, "as one value"),
        ("cmake:\n  options: [-DARCHS=80,86]", 2, "comma before '86'"),
        ("cmake:\n  options: [-DARCHS=80, 86]", 2, "comma before '86'"),
        ("cmake:\n  options: [-DFLAGS=-Xcompiler,-fPIC]", 2, "comma before '-fPIC'"),
        ("build_options: --blas=openblas --force_cuda", 1, "as one value"),
        (QUEUE + "    gpu_request: --gres=gpu:1 --constraint=a", 3, "as one value"),
        (QUEUE + "    options: --mem=4G, --qos=a", 3, "as one value"),
        (QUEUE + "    options: [--mail-type=END,FAIL]", 3, "comma before 'FAIL'"),
        (STACK + "  modules:\n    purge\n    load gcc", 5, "as one value"),
        (STACK + "  modules: load gcc, cuda", 4, "as one value"),
        ("scheduler: local\npartition:", 2, "unknown key 'partition'"),
        (PACKAGE + "    what: git+https://example.org/a.git #subdirectory=b", 3, "as a comment"),
        (PACKAGE + "    check: python -c 'a # b'", 3, "as a comment"),
    ],
)
def test_what_nobody_can_have_meant_is_refused_at_its_line(read, content, line, said):
    with pytest.raises(InputError) as refusal:
        read(content)
    assert f"file.yaml:{line}: " in refusal.value.message and said in refusal.value.message


@pytest.mark.parametrize(
    ("content", "line", "said"),
    [
        (EDIT + "    find: x\n    replace: y #include <a>", 4, "as a comment"),
        (EDIT + "    find: x\n    replace: y\n      #include <a>", 4, "as a comment"),
        (EDIT + "    find: x\n    replace: #warning old", 4, "as a comment"),
        (EDIT + "    find: x\n    replace: a ## b", 4, "as a comment"),
        (EDIT + "    find: import apex\n    replace: # import apex", 4, "as a comment"),
        (EDIT + "    find: x\n    replace:\n      import a\n      import b", 4, "joins these lines"),
        (
            EDIT + "    find: x\n    replace: >\n      #include <a>\n      #include <b>",
            4,
            "joins these lines",
        ),
        (EDIT + "    find: x\n    replace: '#include <a>\\nx'", 4, "only within double quotes"),
        (EDIT + "    find: x\n    why: see #12", 4, "as a comment"),
        ("headers:\n  - a.h\n    - b.h", 2, "as one value"),
        (QUEUE + "    partition: a, b", 3, "as one name"),
        (QUEUE + "    constraint: &nvlink", 3, "drops '&nvlink'"),
        (QUEUE + "    max_time: 48:00", 3, "minutes and seconds"),
        (QUEUE + "    omit: memory", 3, "Write mem"),
        (QUEUE + "    gpu_request:\n      #SBATCH --gres=gpu:1", 3, "as a comment"),
        (QUEUE + "    qos: a\n  cpu:", 4, "queue is left out"),
        (STACK + "  modules: load gcc,cuda", 4, "as one module"),
        ("scheduler: local\nstorage:\n  node_local: /a:/b", 3, "as one value"),
        ("scheduler: local\nstorage:\n  keep_runs: 6m", 3, "as minutes"),
        ("scheduler: local\nstorage:\n  notes:", 3, "'notes' has no effect"),
        ("scheduler: local\nimage:", 2, "'image' has no effect"),
        ("packages:\n  - envs: a, b", 2, "as one value"),
        (PACKAGE + "    what: #nerfacc", 3, "means tiny-cuda-nn"),
        (PACKAGE + "    check:\n      python a.py\n      python b.py", 3, "joins these lines"),
    ],
)
def test_what_somebody_may_have_meant_is_read_with_a_warning_at_its_line(read, content, line, said):
    with pytest.warns(InputWarning) as caught:
        read(content)
    (message,) = {str(each.message) for each in caught}
    assert f"file.yaml:{line}: " in message and said in message


def test_a_warning_is_one_plain_line_without_the_password(user):
    user.write("mine.yaml", "scheduler: local\nwheel_indexes: https://me:hunter2@a.example/ /b\n")
    done = user.run("site", "show", user.folder / "mine.yaml", "--json")
    (line,) = done.stderr.splitlines()
    assert line.startswith("hpcbuild: warning: ") and "mine.yaml:2: " in line and "hunter2" not in line


@pytest.mark.parametrize(
    "folder", [SHIPPED, PROJECT / "tests/released/5c3a19f/shipped"], ids=["now", "released"]
)
def test_no_shipped_file_is_doubted(folder):
    files = [
        *folder.glob("site-configs/*.yaml"),
        *folder.glob("recipes/*.yaml"),
        *folder.glob("fixes/*.yaml"),
    ]
    assert len([read_document(file) for file in files]) > 10


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("y  # define it first", "y"),
        ("y  #see upstream", "y"),
        ("y  #error on gcc 13", "y"),
        ("y  #include the fix", "y"),
        ("# if CUDA is old, delete it", ""),
        ("# pragma is obsolete", ""),
        ("null", ""),
        ("'NULL'", "NULL"),
        ("&new y\n    why: *new", "y"),
        ("!!str 1", "1"),
        ("|\n      #include <a>", "#include <a>\n"),
        ("y\n    #include <a>", "y"),
    ],
)
def test_an_edit_that_means_what_it_says_is_read(read, typed, meant):
    assert read(f"{EDIT}    find: x\n    replace: {typed}").edits[0].replace == meant


def test_a_variable_may_have_the_name_of_a_key(read):
    assert read("env: {options: --a --b, what: }").env == {"options": "--a --b"}


def test_one_value_with_spaces_or_commas_stays_one(read):
    options = ["-DCMAKE_CXX_FLAGS=-O2 -DNDEBUG", "-DARCHS=80,86", "-G Unix Makefiles", "-DLIBS=-lm -DX"]
    recipe = read(
        "cmake:\n  options:\n" + "".join(f"    - {each}\n" for each in options) + "    - '-DA=b -c'"
    )
    assert recipe.cmake.options == (*options, "-DA=b -c")
    assert read("cmake: {options: [-DA=1,-DB=2]}").cmake.options == ("-DA=1", "-DB=2")
    site = read(STACK + "  modules: load gcc\n    use.own\nnetwork:\n  no_proxy: a, b")
    assert (site.stacks[0].modules, site.network.no_proxy) == (("load gcc use.own",), ("a, b",))
