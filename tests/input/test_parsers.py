"""Our own parsers: right on what they should read, and with one kind of error on anything else."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator import gpus, units
from orchestrator.cli.requests import request_from
from orchestrator.config import catalog
from orchestrator.config.request import Request
from orchestrator.errors import InputError
from orchestrator.probe import survey
from orchestrator.probe.modules import parse_module_list, stacks_from_modules
from orchestrator.rendering import render
from orchestrator.schedulers import resources
from orchestrator.sources.target import Location, resolve_target


def made_of(*pieces):
    """Random text seldom gets past a parser's first character, so most of this is its own vocabulary."""
    odd = st.sampled_from(
        ["0", "1", "86", "9" * 12, "9" * 5000, "\u0663", "\u00b2", " ", "\n", "\0", "-", "."]
    )
    piece = st.sampled_from(pieces)
    return st.lists(st.one_of(piece, piece, odd, st.text(max_size=2)), max_size=9).map("".join)


@pytest.mark.parametrize(
    ("text", "seconds"),
    {
        "30": 1800,
        "1:30": 90,
        "1:30:00": 5400,
        "2-12": 216000,
        "1-0:30": 88200,
        "1h 30min": 5400,
        "1.5H": 5400,
    }.items(),
)
def test_durations(text, seconds):
    assert units.parse_duration(text) == seconds


@given(st.integers(1, 10**9))
def test_what_is_written_for_slurm_reads_back(number):
    assert units.parse_duration(units.slurm_time(number)) == number
    assert units.parse_size(units.slurm_size(min(number, 10**9 - 1))) == min(number, 10**9 - 1)


@pytest.mark.parametrize("parse", [units.parse_duration, units.parse_size, gpus.parse_architecture])
@given(made_of(":", "h", "m", "d", "G", "iB", "k", "sm_", "a100", "rtx", "4090", "e9", "8", "inf"))
def test_a_quantity_is_positive_or_refused_with_advice(parse, text):
    try:
        assert parse(text) > 0
    except ValueError as refusal:
        assert "like" in str(refusal)


@pytest.mark.parametrize(
    ("name", "arch"),
    {
        "sm_120": 120,
        "12.0": 120,
        "NVIDIA A100-SXM4-40GB": 80,
        "nvidia_a100_3g.20gb": 80,
        "NVIDIA A10": 86,
        "NVIDIA RTX 6000 Ada Generation": 89,
        "GeForce GTX 1080 Ti": 61,
        "NVIDIA GH200 480GB": 90,
    }.items(),
)
def test_gpu_names(name, arch):
    assert gpus.parse_architecture(name) == arch


@pytest.mark.parametrize("text", ["rtx6000", "12", "a1000", "a40 a100", "a40,sm_80", "mi250"])
def test_an_ambiguous_gpu_is_not_guessed(text):
    with pytest.raises(ValueError, match="GPU"):
        gpus.parse_architecture(text)


def test_options_take_lists_as_torch_writes_them_but_not_empty_text():
    assert request_from({"arch": ["8.0;8.6", "h100,l4"]}).archs == (80, 86, 90, 89)
    with pytest.raises(InputError, match="--env is empty"):
        request_from({"env": ""})


@pytest.mark.parametrize(
    ("text", "types"),
    {
        "(null)": [],
        "gpu:4(S:0-1)": [""],
        "gpu:a100:4(S:0,1),mps:200,gpu:a100_1g.5gb:7(IDX:0,2-3)": ["a100", "a100_1g.5gb"],
        "gpu:v100:no_consume:2,shard:v100:8": ["v100"],
        "gres/gpu:h100:1": ["h100"],
        "gpu:0,gpu_mem:40G": [],
    }.items(),
)
def test_gres(text, types):
    assert resources.parse_gres(text) == types


GRES = made_of("gpu", "gpu:", ":", ",", "(", ")", "a100", "mi250", "no_consume", "4")
NAMES = st.text("gpuA4_-.+:#&'\"\u00e9 ", min_size=1, max_size=8)
ROWS = st.tuples(
    NAMES, made_of("infinite", "2-00:00:00"), st.integers(0, 999), st.integers(0, 10**7), GRES, GRES
)


@settings(max_examples=40)
@given(st.lists(ROWS, max_size=4), made_of("|", "a|1|1|1|", "*"))
def test_whatever_sinfo_prints_site_init_writes_a_valid_file(home, write, rows, noise):
    lines = [noise, "cpu*|infinite|64+|257000+|(null)|milan", *("|".join(map(str, row)) for row in rows)]
    partitions = resources.parse_partitions("\n".join(lines))
    queues = {queue["name"]: queue for queue in map(survey._queue, partitions.values())}
    facts = dict.fromkeys(["today", "cluster", "host_pattern", "gpu_account", "cpu_account"], "a: #b")
    facts.update(today="2026-01-01", accounts=[noise], stacks=[], cluster="a:#b", queues=queues.values())
    facts.update(container_program=None, container_module="apptainer/1.4")
    text = render(home, "site.yaml.j2", slurm_time=units.slurm_time, **facts)
    site = catalog.find_site(home, str(write("probed.yaml", text)))
    assert [queue.partition for queue in site.queues.values()] == [
        q["partition"].name for q in queues.values()
    ]


@given(made_of("570.26, ", "NVIDIA A40", ", 8.6", ", [N/A]", ", ", "\r\n", "No devices were found"))
def test_noise_from_nvidia_smi_hides_no_gpu(noise):
    found = resources.parse_local_gpus(
        f"{noise}\n470.82.01, Tesla V100-SXM2-32GB, [N/A]\n590.1, NVIDIA X1, 13.0\n"
    )
    assert [(gpu.arch, gpu.driver) for gpu in found[-2:]] == [(70, "470.82.01"), (130, "590.1")]


@given(made_of("cuda/", "gcc/", "12.8", "25.3_", "/opt/modules:", "(default)", " <L>", "/", "$(", "\n"))
def test_noise_in_a_module_list_hides_no_stack(noise):
    modules = parse_module_list(f"{noise}\n/opt/modules:\ncuda/\ncuda/11.6.1(default)\ngcc/10.3.0 <L>\n")
    assert {"cuda/11.6.1", "gcc/10.3.0"} <= set(modules)
    assert stacks_from_modules(modules)["11.6.1"].modules[0].endswith(" cuda/11.6.1")


@pytest.mark.parametrize(
    ("what", "name", "location"),
    [
        ("torchsort==0.1.9", "torchsort", Location("index", "torchsort==0.1.9")),
        (
            "git+https://h/o/x.git@a/b#egg=x&subdirectory=c++",
            "x",
            Location("git", "https://h/o/x.git", "a/b", "c++"),
        ),
        ("git+ssh://git@h:22/o/x@v1", "x", Location("git", "ssh://git@h:22/o/x", "v1")),
        ("git+git@h:o/x.git@v1", "x", Location("git", "git@h:o/x.git", "v1")),
        ("nerfacc @ git+https://u:p@h/fork", "nerfacc", Location("git", "https://u:p@h/fork")),
        ("https://h/x-1.0.tar.gz?token=t", "x", Location("download", "https://h/x-1.0.tar.gz?token=t")),
    ],
)
def test_what(home, what, name, location):
    target = resolve_target(home, Request(what=what))
    assert (target.recipe.name, target.location) == (name, location)


@pytest.mark.parametrize(
    "what",
    [
        "x; os_name=='nt'",
        "x@v1",
        "-x",
        "./gone",
        "ext::true ://",
        "ssh://-oX=y/z",
        "git+https://h/x#subdirectory=../y",
    ],
)
def test_what_cannot_be_honoured_is_refused(home, what):
    with pytest.raises(InputError):
        resolve_target(home, Request(what=what))


WHAT = made_of(
    "git+",
    "https://h",
    "file://",
    "git@h:",
    "/",
    "~",
    "@",
    "#subdirectory=",
    "%00",
    "x",
    "_",
    "==",
    ".zip",
    ".yaml",
    "[",
)


@given(WHAT, st.none() | WHAT)
def test_any_what_and_source_are_understood_or_refused(home, what, source):
    try:
        target = resolve_target(home, request_from({"what": what, "source": source}))
    except InputError as refusal:
        assert refusal.message
    else:
        assert not target.location.address.startswith("-")
        assert "/" not in target.recipe.name
