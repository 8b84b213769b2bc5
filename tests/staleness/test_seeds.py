"""After any one change, the install equals a fresh build by pip. `make test-staleness` runs many more seeds."""

import pytest

from tests.staleness.chains import CHAIN_LENGTH, run_seeds
from tests.staleness.parts import PARTS

# test_watching.py and test_inputs.py have builds with make and the shell, and meson is one more program to watch.
CHAINS = [
    pytest.param(number, id=name, marks=[pytest.mark.slow] if name in ("make", "meson", "shell") else [])
    for number, name in enumerate(PARTS)
]


@pytest.mark.parametrize("chain", CHAINS)
def test_no_change_leaves_a_stale_install(user, chain):
    first = chain * CHAIN_LENGTH
    outcomes = list(run_seeds(user, range(first, first + 3)))
    assert [outcome for outcome in outcomes if outcome.verdict == "stale"] == []
    assert "rebuilt" in [outcome.verdict for outcome in outcomes]
