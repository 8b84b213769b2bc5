"""Text stays text for bash, Slurm, Lmod and the terminal. Each is asked for real what it read."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from hypothesis import example, given, reject, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from orchestrator.config.recipe import Recipe
from orchestrator.config.request import Request
from orchestrator.config.site import Stack
from orchestrator.errors import InputError
from orchestrator.home import Home, require_usable_in_jobs
from orchestrator.model.graph import Graph
from orchestrator.payload.records.job import Job
from orchestrator.probe.probes import Probes
from orchestrator.rendering import directive, render, shell_word, shell_word_with_variables
from orchestrator.runs.folder import Run
from orchestrator.runs.scripts import Scripts
from orchestrator.submit import prepare
from orchestrator.text import has_control_characters, printable
from tests.beds.machine import require, sh
from tests.beds.researcher import NO_GPU

# If a shell or Tcl obeys one of these, the text that arrives is not the text that was sent.
PIECES = [
    "-",
    " ",
    "'",
    '"',
    "$(id)",
    "`id`",
    "[pwd]",
    "%j",
    "#",
    ";",
    "&",
    "*",
    "~",
    "{a,b}",
    "!",
    "=",
    "\u00e9\u4e2d",
]
EVERYTHING = "".join(PIECES)
FOLDER_NAME = re.sub('["${}=]', "", EVERYTHING)  # `env`, which starts the tests' commands, trips over the =.


def hostile(*more):
    return st.lists(st.sampled_from([*PIECES, *more]), min_size=1, max_size=8).map("".join)


def variables_of(listing):
    return dict(entry.split("=", 1) for entry in listing.split("\0") if "=" in entry)


@given(hostile("\n", "\\", "\t", "\x1b", "$ ", "${", "$1", "$((1))", "${X:-$(id)}", "$X/", "${X}"))
def test_a_quoted_word_is_itself_and_only_variables_expand(text):
    script = f"printf '%s\\0' {shell_word(text)} {shell_word_with_variables(text)}"
    said = sh("bash", "-euc", script, env={"X": "$(id) *", "PATH": os.environ["PATH"]})
    assert said.split("\0") == [text, text.replace("$X/", "$(id) */").replace("${X}", "$(id) *"), ""]


@given(hostile("\n", "\r", "\x1b[2J", "\x9b", "\x07", "\u202e", "\udcff"))
def test_a_terminal_gets_no_control_character(text):
    assert not has_control_characters(printable(text, keep=""))
    assert has_control_characters(text) or printable(text) == text


@pytest.mark.parametrize(
    "option", ["--env", "--ref", "--source", "--site", "--recipe", "--account", "--arch"]
)
def test_an_option_with_a_line_break_is_refused_and_spelled_out(user, option):
    refused = user.run("submit", "./tinykernel", f"{option}=./a\n#SBATCH \x1b[2J", status=2)
    assert "\x1b" not in refused.stderr and "\\n#SBATCH \\x1b" in refused.stderr


@pytest.mark.parametrize("name", ["a\nb", "a:b", "a\\b", 'a"b', "{a}", "$(id)"])
def test_a_home_that_jobs_cannot_use_is_refused(user, name):
    refused = user.run(
        "submit", user.repository().url, env={"HPCBUILD_HOME": str(user.folder / name)}, status=2
    )
    assert "jobs cannot use" in refused.stderr


def test_a_folder_with_a_line_break_in_its_path_is_refused(user):
    refused = user.run("submit", ".", *NO_GPU, cwd=user.repository("a\nb").folder, status=2)
    assert "control character" in refused.stderr


@settings(max_examples=25)
@given(hostile("cuda/13.0", "$X", "\\", "|"))
@example("cuda/13.0")
def test_a_module_name_is_refused_or_reaches_module_as_words(home, name):
    try:
        stack = Stack(name="s", modules=f"load {name}")
    except ValidationError:
        assert name != "cuda/13.0"
        return
    preamble = render(home, "modules.sh.j2", site={"module_init": None}, stack=stack, with_modules=True)
    said = sh("bash", "-c", f'X=\\$X; module() {{ printf "%s\\n" "$@"; }}\n{preamble}')
    assert said.splitlines() == ["load", *name.split()] or "$Xcuda" in name


def test_slurm_reads_each_directive_as_it_was_meant(researcher):
    @settings(max_examples=12)
    @given(hostile("\\", "\n", "$X", " --hold", " hetjob "))
    @example(EVERYTHING)
    def check(text):
        try:
            line = directive(f"--comment=<{text}>")
        except InputError:
            assert "\\" in text or "\n" in text
            return
        script = f"#!/bin/sh\n#SBATCH {line} --job-name=after\ntrue\n"
        command = 'job=$(sbatch --parsable --hold -A test-cpu -o /dev/null) && squeue -hj $job -o "%k%j"; scancel $job'
        assert researcher.shell("sh", "-c", command, input=script).stdout == f"<{text}>after\n"

    check()


@pytest.fixture
def plan(user):
    """A real plan for a package whose setup.py and CMakeLists.txt only write down what they are given."""
    require("cmake")
    require("ninja")
    report = "import json, os; json.dump([os.getcwd(), dict(os.environ)], open(os.environ['PROOF'] + '.json', 'w'))"
    user.write(f"source/{EVERYTHING}/setup.py", report)
    user.write("source/CMakeLists.txt", 'project(p NONE)\nfile(WRITE "$ENV{PROOF}.txt" "${OPTION}")\n')
    recipe = user.write(
        "3d.yaml", f"cmake: {{minimum: 3}}\nsource: {{subdirectory: {json.dumps(EVERYTHING)}}}"
    )
    request = Request(
        what=str(recipe),
        source=str(user.folder / "source"),
        site="local",
        env=str(user.env),
        arch="86",
        gpu_check=False,
        force=True,  # Its setup.py fails without PROOF.
    )
    with prepare(Probes(Home.from_environment(), print), request, may_download=True) as prepared:
        assert not prepared.errors
    return prepared.plan


def with_project(plan, entry, **changes):
    (node,) = plan.graph.nodes
    node = node.model_copy(
        update={"project": node.project.model_copy(update=changes), "entry": entry, "overlay": None}
    )
    return plan.model_copy(update={"graph": Graph(nodes=[node], edges=plan.graph.edges)})


def test_the_job_script_hands_every_value_on_unchanged(plan, home, tmp_path_factory):
    @settings(max_examples=4)
    @given(hostile(), hostile("\\", "$HOME"), hostile("\\"))
    @example(EVERYTHING, EVERYTHING + "$HOME\\", EVERYTHING + "\\")
    def check(path, literal, expanding):
        folder = tmp_path_factory.mktemp("case")
        run, proof = Run(folder / f"{path}/run"), folder / "proof"
        (folder / "tmp $(id)").mkdir()
        recipe = Recipe(
            name="r",
            env={"LITERAL": literal, "PROOF": str(proof)},
            cmake={"options": f"-DOPTION=<{literal}>"},
        )
        stack = Stack(name="s", env={"EXPANDING": f"~/{expanding}"})
        source = plan.graph.nodes[0].project.source.model_copy(
            update={"origin": literal, "revision": literal}
        )
        hostile_plan = with_project(plan, str(folder / path / "store/r/entry"), recipe=recipe, source=source)
        toolchain = plan.toolchain.model_copy(update={"stack": stack})
        Scripts(home, hostile_plan.model_copy(update={"toolchain": toolchain}), run.folder).write(run.folder)
        variables = {"PATH": os.environ["PATH"], "HOME": "/my home", "TMPDIR": str(folder / "tmp $(id)")}
        done = subprocess.run(["bash", run.script("build")], env=variables, capture_output=True, text=True)
        assert proof.with_suffix(".json").exists(), done.stdout + done.stderr
        where, seen = json.loads(proof.with_suffix(".json").read_text())
        assert (seen["LITERAL"], seen["EXPANDING"]) == (literal, f"/my home/{expanding}")
        assert where.endswith(f"/wheel/{EVERYTHING}") and "tmp $(id)" not in where
        assert seen["HPCBUILD_PROGRESS"] == f"{run.folder}/build.progress"
        assert proof.with_suffix(".txt").read_text() == f"<{literal}>"

    check()


def test_lmod_reads_the_module_file_as_it_was_meant(plan, home, researcher):
    @settings(max_examples=6)
    @given(hostile("]]", "<", "|"))
    @example(FOLDER_NAME)
    def check(text):
        entry = f"/store/{text}/entry"
        try:
            require_usable_in_jobs(Path(entry), "the store")
        except InputError:
            reject()
        source = plan.graph.nodes[0].project.source.model_copy(update={"revision": text})
        changed = with_project(plan, entry, source=source)
        Scripts(home, changed, home.runs / "id").write(researcher.folder / "run")
        (package,) = Job.read(researcher.folder / "run").spec.packages
        researcher.write("modules/built/1", package.build.module_file)
        loaded = researcher.shell("bash", "-lc", "module use $PWD/modules && module load built/1 && env -0")
        seen = variables_of(loaded.stdout)
        assert seen.get("_3D_ROOT") == f"{entry}/prefix", loaded.stderr
        assert seen["PATH"].startswith(f"{entry}/prefix/bin:")

    check()


def test_a_whole_run_works_from_hostile_folders_on_slurm(researcher):
    name, ref = FOLDER_NAME, "-a'b\"$(id)`id`;%j\u00e9"
    researcher.home = researcher.home.rename(researcher.folder / f"{name}home")
    researcher.variables["HPCBUILD_HOME"] = str(researcher.home)
    researcher.env = researcher.new_env(f"{name}env")
    origin = researcher.repository(f"{EVERYTHING}source")
    origin.git("update-ref", f"refs/heads/{ref}", origin.release(2))
    origin.release(3)
    done = researcher.json("submit", f"./{origin.folder.name}", f"--ref={ref}", *NO_GPU)
    assert (done["state"], researcher.edition()) == ("installed", 2)
    assert "hpcbuild: done" in (researcher.run_folder(done) / "build.log").read_text()
    refused = researcher.run("submit", origin.url, *NO_GPU, f"--account={name}", status=1)
    assert "Invalid account" in refused.stdout
    researcher.run("rollback")
