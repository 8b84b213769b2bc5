"""A job waits for a node that is out of service only if that node could run it."""

import pytest

from orchestrator.schedulers import commands, obstacles

REFUSAL = "Batch job submission failed: Requested node configuration is not available"
# What `sinfo -o %T|%c|%m|%G|%f` prints. Draining a real node would hold up every other test.
NODES = """\
idle|128|515000|gpu:h100:8|genoa,h100
drained|64|257000|gpu:nvidia_a40:4(S:0-1),nvme:no_consume:1500G|milan,a40
"""


@pytest.mark.parametrize(
    ("request_", "waits"),
    [
        ("--gres=gpu:1 --cpus-per-task=64 --mem=32G", True),
        ("--gres=gpu:nvidia_a40:4,nvme:100G", True),
        ("--gres=gpu", True),
        ("--gpus-per-node=nvidia_a40:1 --constraint=milan&(a100|a40)", True),
        ("--gres=gpu:5", False),
        ("--gres=gpu:a41:1", False),
        ("--gres=gpu:1,fpga:1", False),
        ("--gpus=h100:9", False),
        ("--gpus-per-task=8", False),
        ("--gpus=1 --constraint=a100", False),
        ("--gpus=1 --constraint=a40|a100&genoa", False),
        ("--gpus=1 --cpus-per-task=65", False),
        ("--gpus=1 --mem=300G", False),
    ],
)
def test_the_drained_node_must_fit_the_request(monkeypatch, request_, waits):
    monkeypatch.setattr(commands, "rows", lambda *_: [line.split("|") for line in NODES.splitlines()])
    assert obstacles.only_waits(REFUSAL, ["--partition=gpu", *request_.split()], "") == waits
