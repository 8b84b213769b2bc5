"""What pip is shown of an index's page."""

import json

from orchestrator.payload.in_pip.pages import without_foreign_wheels


def test_only_wheels_for_other_machines_are_left_out():
    kept = ["a-1-py3-none-any.whl", "a-1-2-py3-none-any.whl", "a-b-c-1-x.tar.gz", "odd.whl"]
    page = {"name": "a", "files": [{"filename": name} for name in [*kept, "a-1-cp37-cp37m-win32.whl"]]}

    shown = json.loads(without_foreign_wheels(json.dumps(page).encode(), "py3-none-any".__eq__))

    assert shown == {"name": "a", "files": [{"filename": name} for name in kept]}
