"""After any one change, the install equals a fresh build by pip. `make test-staleness` runs many more seeds."""

import pytest

from tests.staleness.chains import CHAIN_LENGTH, run_seeds
from tests.staleness.parts import PARTS


@pytest.mark.parametrize("chain", range(len(PARTS)), ids=list(PARTS))
def test_no_change_leaves_a_stale_install(user, chain):
    first = chain * CHAIN_LENGTH
    outcomes = list(run_seeds(user, range(first, first + 3)))
    assert [outcome for outcome in outcomes if outcome.verdict == "stale"] == []
    assert "rebuilt" in [outcome.verdict for outcome in outcomes]
