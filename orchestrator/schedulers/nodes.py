"""Whether a node that is out of service could run a job once it is back. Slurm does not say."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from orchestrator.config.site import option_value
from orchestrator.schedulers import commands

_IN_SERVICE = re.compile(r"(idle|mixed|allocated|completing|planned)[~#+-]?")
_GPU_OPTIONS = ("gpus", "gpus-per-node", "gpus-per-task", "gpus-per-socket")
_AMOUNT = re.compile(r"([0-9]{1,18})([KMGT]?)")


class Gres(NamedTuple):
    name: str
    type: str
    amount: int


class SlurmNode(NamedTuple):
    cores: int
    memory: int
    """In MiB."""
    gres: list[Gres]
    features: list[str]

    def fits(self, options: Sequence[str]) -> bool:
        """Return whether it has all that these sbatch options ask of one node."""
        cores = option_value("cpus-per-task", options) or ""
        if cores.isdecimal() and int(cores) > self.cores:
            return False
        memory = _AMOUNT.fullmatch(option_value("mem", options) or "")
        if memory and _number(memory[1], memory[2] or "M") > self.memory << 20:
            return False
        wanted = parse_gres(option_value("gres", options) or "")
        for name in _GPU_OPTIONS:
            for gpus in filter(None, (option_value(name, options) or "").split(",")):
                wanted += parse_gres(f"gpu:{gpus}")
        return all(map(self._has, wanted)) and self._meets(option_value("constraint", options) or "")

    def _has(self, wanted: Gres) -> bool:
        held = [gres for gres in self.gres if gres.name == wanted.name and wanted.type in ("", gres.type)]
        return sum(gres.amount for gres in held) >= wanted.amount

    def _meets(self, constraint: str) -> bool:
        """Slurm reads & and | from left to right, with parentheses first."""
        values, operators = [True], ["&"]
        for word in re.findall(r"[()&|,]|[^()&|,\[\]]+", constraint):
            if word == "(":
                values.append(True)
                operators.append("&")
            elif word in ("&", "|", ","):
                operators[-1] = word
            else:
                if word == ")" and len(values) > 1:
                    operators.pop()
                    is_met = values.pop()
                else:
                    is_met = word.partition("*")[0] in self.features
                values[-1] = (values[-1] or is_met) if operators[-1] == "|" else (values[-1] and is_met)
        return values[0]


def out_of_service(partition: str | None, cluster: str) -> list[SlurmNode]:
    """Return one of each kind of the partition's nodes that is drained, down or reserved."""
    within = ["-p", partition] if partition else []
    nodes = []
    for row in commands.rows("sinfo", *commands.on(cluster), "-h", "-e", *within, "-o", "%T|%c|%m|%G|%f"):
        if len(row) == 5 and row[1].isdecimal() and row[2].isdecimal() and not _IN_SERVICE.fullmatch(row[0]):
            nodes.append(SlurmNode(int(row[1]), int(row[2]), parse_gres(row[3]), row[4].split(",")))
    return nodes


def parse_gres(text: str) -> list[Gres]:
    """Return the resources in `gpu:a100:4(S:0,1),mps:200`, as a node has them or as a job asks for them."""
    resources = []
    for resource in re.sub(r"\([^()]*\)", "", text).split(","):
        name, *fields = re.sub("^gres[:/]", "", resource.strip()).split(":")
        fields = [field for field in fields if field != "no_consume"]
        count = _AMOUNT.fullmatch(fields[-1]) if fields else None
        types = fields[:-1] if count else fields
        if name and name != "none":
            resources.append(Gres(name, "".join(types[:1]), _number(count[1], count[2]) if count else 1))
    return resources


def _number(digits: str, unit: str) -> int:
    return int(digits) << 10 * " KMGT".index(unit or " ")
