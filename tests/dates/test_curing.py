"""Releases of the project's day that do not import here give way to later ones."""

from tests.dates.index import versions


def test_a_release_that_fails_in_its_own_way_gives_way_to_a_later_one(user, index, plan):
    index.wheel("sound", 1, "2020-01-01", code="raise OSError('library not found')")
    index.wheel("sound", 2, "2021-09-01")
    index.wheel("sound", 3, "2025-01-01")
    user.write("paper/train.py", "import sound\n")

    assert versions(plan("sound", as_of="2020-06-01", may_download=True, start_check=True)) == {"sound": "2"}
