"""Choosing a site, and laying one's own sites, recipes and templates over the shipped ones."""

import socket

import pytest

from orchestrator.config import catalog
from orchestrator.errors import InputError
from orchestrator.home import Home
from orchestrator.rendering import render

QUEUE = "queues: {q: {partition: p}}\n"


@pytest.fixture
def choose(home, monkeypatch):
    def choose(host, cluster=None, flag=None):
        monkeypatch.setattr(socket, "gethostname", lambda: host)
        monkeypatch.setattr(catalog.shutil, "which", lambda _: cluster is not None)
        monkeypatch.setattr(catalog, "cluster_name", lambda: cluster)
        return catalog.choose_site(home, flag)

    return choose


def test_the_flag_beats_the_variable_the_host_name_and_the_cluster_name(choose, monkeypatch):
    assert choose("laptop").name == "local"
    assert choose("node7", "narval").name == "narval"
    assert choose("DT-Login01.delta.example", "narval").name == "delta"
    monkeypatch.setenv("HPCBUILD_SITE", "della")
    assert choose("dt-login01", "narval").name == "della"
    assert choose("dt-login01", "narval", "expanse").name == "expanse"


def test_an_unknown_cluster_or_name_says_what_to_do(choose):
    with pytest.raises(InputError) as refusal:
        choose("node7", "strange")
    assert "site init --output" in refusal.value.fix
    with pytest.raises(InputError) as refusal:
        choose("node7", flag="detla")
    assert refusal.value.fix == "Did you mean 'delta'?"


def test_a_site_that_needs_a_path_comes_first_while_the_path_exists(choose, write, tmp_path):
    write("site-configs/a.yaml", QUEUE + "match: {hostnames: here}")
    write("site-configs/b.yaml", f"extends: a\nmatch: {{path: {tmp_path}/toolkit}}")
    assert choose("here").name == "a"
    (tmp_path / "toolkit").mkdir()
    assert choose("here").name == "b"


def test_the_users_file_extends_the_staffs_which_extends_the_shipped_one(write, tmp_path, monkeypatch):
    write(
        tmp_path / "staff/site-configs/delta.yaml",
        "extends: delta\nqueues: {gpuH200x8: null, cpu: {cores: 4}}",
    )
    write("site-configs/delta.yaml", "extends: delta\nqueues: {cpu: {memory: 8G}}\nstacks: {name: mine}")
    write("user.yaml", "accounts: {gpu: abc-delta-gpu}")
    monkeypatch.setenv("HPCBUILD_PATH", str(tmp_path / "staff"))
    site = catalog.find_site(Home.from_environment(), "delta")
    assert list(site.queues) == ["gpuA40x4", "gpuA100x4", "cpu"]
    assert (site.queues["cpu"].partition, site.queues["cpu"].cores, site.queues["cpu"].memory) == (
        "cpu",
        4,
        8192,
    )
    assert [stack.name for stack in site.stacks] == ["mine"]
    assert (site.accounts.gpu, site.accounts.gpu_pattern) == ("abc-delta-gpu", "*-delta-gpu")


def test_user_yaml_may_be_empty_and_need_suit_only_the_chosen_site(choose, write):
    write("user.yaml", "# accounts: {gpu: old}\n")
    assert choose("laptop").name == "local"
    write("user.yaml", "network: {clone: direct}")
    assert choose("laptop").network.clone == "direct"


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"a": "extends: b", "b": "\nextends: a"}, "b.yaml:2: extends: 'a' leads back"),
        ({"a": "extends: detla"}, "a.yaml:1: extends: there is no site named 'detla'"),
        ({"a": "extends: ./gone.yaml"}, "a.yaml:1: extends: there is no file"),
        ({"a": 'extends: "./\\0"'}, "a.yaml:1: extends: the path"),
        ({"a": "extends: b", "b": QUEUE + "placment: split"}, "b.yaml:2: unknown key"),
        ({"a": "extends: delta\nstacks:\n  name: x\n  modules: lod x"}, "a.yaml:4: stacks.modules"),
        ({"a": QUEUE, "../user": "\nacounts: {gpu: x}"}, "user.yaml:2: unknown key"),
        ({"a": QUEUE, "../user": "extends: delta"}, "user.yaml:1: extends"),
    ],
)
def test_a_mistake_is_placed_in_the_file_that_makes_it(home, write, files, said):
    for name, text in files.items():
        write(f"site-configs/{name}.yaml", text)
    with pytest.raises(InputError, match=said):
        catalog.find_site(home, "a")


def test_what_site_show_prints_is_the_same_site(user, home, write):
    shown = write("shown.yaml", user.run("site", "show", "delta-2022").stdout)
    again, shipped = (catalog.find_site(home, name) for name in (str(shown), "delta-2022"))
    assert again.model_dump(exclude={"origin", "extends"}) == shipped.model_dump(
        exclude={"origin", "extends"}
    )


def test_site_list_names_a_broken_file_and_lists_the_rest(user):
    user.write("hpcbuild/config/site-configs/broken.yaml", "queues: [")
    listed = user.run("site", "list")
    assert "broken.yaml:1" in listed.stderr and "delta-2022" in listed.stdout


@pytest.mark.parametrize("repo", ["./repo", "repo"])
def test_a_recipes_paths_are_relative_to_the_file_that_gives_them(home, write, tmp_path, repo):
    check = write(tmp_path / "lab/check.py", "")
    write(tmp_path / "lab/kernels.yaml", f"check: check.py\nsource: {{git: {repo}}}\nenv: {{A: 1, B: 2}}")
    write("recipes/mine.yaml", f"extends: {tmp_path}/lab/kernels.yaml\nenv: {{B: null, C: 3}}")
    recipe = catalog.find_recipe(home, "mine")
    assert (recipe.check, recipe.source.git) == (str(check), f"{tmp_path}/lab/repo")
    assert (recipe.package, recipe.env) == ("kernels", {"A": "1", "C": "3"})


def test_an_overridden_recipe_is_found_by_its_distribution_too(home, write):
    write("recipes/tiny-cuda-nn.yaml", "extends: tiny-cuda-nn\ntime: 3h")
    recipe = catalog.recipe_for(home, "TinyCudaNN")
    assert (recipe.time, recipe.source.subdirectory) == (3 * 3600, "bindings/torch")


def test_an_overridden_template_is_used_even_if_saved_on_windows(user):
    user.write("hpcbuild/config/templates/run-time.sh.j2", "\ufeffexport MINE={{ spec.run | sh }}\r\n")
    planned = user.json("submit", user.repository().url, "--arch", "86", "--no-gpu-check", "--dry-run")
    assert "\nexport MINE=RUN\n" in planned["scripts"]["build"]


@pytest.mark.parametrize("mistake", ["{{ unknown }}", "{% if %}", "{{ 1 + 'a' }}", "{% include 'gone.j2' %}"])
def test_a_mistake_in_a_template_is_named_at_its_line(home, write, mistake):
    write("templates/modulefile.j2", f"\n{mistake}\n")
    with pytest.raises(InputError, match=r"config/templates/modulefile\.j2:2: "):
        render(home, "modulefile.j2")
