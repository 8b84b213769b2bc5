import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.errors import InputError
from orchestrator.rebuilds.schedule import entries


def block(name="sync", when="5 4 * * *", prefix=""):
    return (
        f"# hpcbuild schedule {name}: managed entry; change it with `hpcbuild schedule add` or `remove`\n"
        f"{prefix}#SCRON --time=120 --job-name=hpcbuild-schedule-{name}\n"
        f"{prefix}{when} /bin/sh /state/run.sh # hpcbuild schedule {name}\n"
    )


NOISE = st.binary(max_size=12).map(lambda raw: raw.decode("utf-8", "surrogateescape"))
PIECES = [
    "\n",
    "\r\n",
    "\x0c",
    "\u2028",
    " ",
    "#",
    "#SCRON -t 5",
    "#DISABLED: ",
    "@daily",
    "* * * * * ",
    "A=b",
]
NEAR_MISSES = [block("sync2"), block("Sync"), " # hpcbuild schedule sync.", "# hpcbuild schedule other"]
THEIRS = st.lists(NOISE | st.sampled_from(PIECES + NEAR_MISSES)).map("".join)
OURS = [block(), *block().split("\n"), " # hpcbuild schedule sync", "--job-name=hpcbuild-schedule-sync"]


@settings(max_examples=200)
@given(THEIRS)
def test_other_lines_survive_adding_replacing_and_removing(table):
    added = entries.replaced(table, "sync", block())
    assert added == block() + table
    changed = entries.replaced(added, "sync", block(when="1 1 * * *"))
    assert entries.find(changed)["sync"].when == "1 1 * * *"
    assert entries.replaced(changed, "sync", "") == table


@settings(max_examples=200)
@given(st.lists(NOISE | st.sampled_from(PIECES + OURS)).map("".join))
def test_a_mangled_table_loses_only_marked_lines_and_options(table):
    def unmarked(text):
        return [line for line in text.split("\n") if line and "hpcbuild" not in line and "#SCRON" not in line]

    removed = entries.replaced(table, "sync", "")
    assert "sync" not in entries.find(removed)
    assert unmarked(removed) == unmarked(table)
    assert entries.find(entries.replaced(table, "sync", block()))["sync"].prefix == ""


def test_a_moved_entry_is_replaced_where_it_is_and_its_copies_go():
    table = f"A=b\n{block()}@daily mine\n{block(prefix='#DISABLED: ')}# end"
    assert entries.replaced(table, "sync", "NEW\n") == "A=b\nNEW\n@daily mine\n# end"


def test_options_added_by_hand_do_not_pass_to_the_next_entry():
    table = block().replace("5 4", "#SCRON --mem=9G\n5 4") + "#SCRON -t 5\n@daily mine\n"
    assert entries.replaced(table, "sync", "") == "#SCRON -t 5\n@daily mine\n"


@pytest.mark.parametrize(("prefix", "by_slurm"), [("#DISABLED: ", True), ("# ", False), ("#BAD: ", False)])
def test_commented_entries_are_found(prefix, by_slurm):
    entry = entries.find(block(prefix=prefix))["sync"]
    assert (entry.when, entry.prefix, entry.disabled_by_slurm) == ("5 4 * * *", prefix.strip(), by_slurm)


@pytest.mark.parametrize("name", ["", "..", "../x", "-r", "a b", "a\n", "a%", "é", "x" * 41])
def test_names_that_a_table_or_a_path_could_misread_are_refused(name):
    with pytest.raises(InputError, match="cannot name"):
        entries.require_valid_name(name)
