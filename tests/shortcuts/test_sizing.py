"""The size of a job, by what its files cost last time, and the order in which they start."""

import json
import threading
import uuid
from pathlib import Path

from orchestrator.config.recipe import Recipe
from orchestrator.payload.launcher import slots
from orchestrator.payload.records.measurements import Compile, Measurements, conditions_of
from orchestrator.planning.estimates import Estimate, estimate, estimate_all
from orchestrator.planning.sizing import Size, size_of
from tests.beds.machine import wait_for
from tests.beds.researcher import NO_GPU
from tests.test_sites import planned

HOUR, DEFAULT_MEMORY = 3600, 3072
COSTS = {"heavy.cu": Compile(seconds=90, memory=2000), "light.cpp": Compile(seconds=10, memory=300)}


def build(source_files=2, costs=None, conditions=None, **recipe):
    """A build for one architecture."""
    (plain,) = planned("delta", arch=["86"], cmake=False).graph.nodes
    measured = costs and Measurements(conditions or conditions_of(plain.key), len(costs), costs)
    changes = {"recipe": Recipe(name="ops", **recipe), "source_files": source_files, "measured": measured}
    return plain.model_copy(update={"project": plain.project.model_copy(update=changes)})


def test_a_first_build_is_sized_by_its_files_and_its_recipe():
    assert size_of([build()]) == Size(HOUR, most_compiles=4)
    assert size_of([build(), build(source_files=3)]) == Size(2 * HOUR, most_compiles=10)
    assert estimate_all([build(), build(source_files=3)]).memory_per_compile == DEFAULT_MEMORY
    assert size_of([build(), build(source_files=0)]).most_compiles is None


def test_work_is_estimated_by_the_record_or_else_by_the_recipe_or_else_by_the_files():
    assert estimate(build(costs=COSTS, cpu_time="1h")) == Estimate(2, 100, 90, 2745)
    assert estimate(build(cpu_time="1h")) == Estimate(2, HOUR, HOUR / 2, DEFAULT_MEMORY)
    assert estimate(build(costs=COSTS, conditions="another torch")) == Estimate(2, 100, 50, DEFAULT_MEMORY)
    assert estimate(build(source_files=10)) == Estimate(10, 300, 30, DEFAULT_MEMORY)


def test_measurements_size_the_next_build():
    assert size_of([build(costs=COSTS)]) == Size(time=300 + 900, most_compiles=4, largest_compile=2000)


def test_measurements_of_other_settings_are_not_used():
    assert size_of([build(costs=COSTS, conditions="another torch")]) == size_of([build()])


def test_a_recipes_own_figures_stand_unless_its_memory_is_too_low():
    assert size_of([build(costs=COSTS, memory_per_compile="8G", time="2h")]) == Size(2 * HOUR, 4, 2000)
    assert estimate(build(costs=COSTS, memory_per_compile="8G")).memory_per_compile == 8192
    assert estimate(build(costs=COSTS, memory_per_compile="1G")).memory_per_compile == 2745


def test_a_build_keeps_what_its_files_cost_for_the_next_plan(user):
    repository = user.repository()
    user.run("submit", repository.url, *NO_GPU)
    repository.release(2)

    run = user.json("submit", repository.url, *NO_GPU)

    plan = json.loads((user.run_folder(run) / "plan.json").read_text())
    cost = plan["graph"]["nodes"][0]["project"]["measured"]["files"]["kernel.cu"]
    assert cost["seconds"] > 0 and cost["memory"] > 10


def test_the_slowest_waiting_file_gets_the_next_slot():
    name, order = f"test-{uuid.uuid4()}", []

    def compile_file(rank):
        with slots.one_of(name, 1, rank):
            order.append(rank)

    waiters = {rank: threading.Thread(target=compile_file, args=[rank]) for rank in (2, 7, 4)}
    with slots.one_of(name, 1):
        for rank, waiter in waiters.items():
            waiter.start()
            wait_for(lambda rank=rank: f"{name}-waiting-{rank}" in Path("/proc/net/unix").read_text())
    for waiter in waiters.values():
        waiter.join()
    assert order == [7, 4, 2]
