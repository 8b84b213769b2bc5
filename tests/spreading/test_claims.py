"""One holder for each claim, and no wait without an end."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

from orchestrator.payload.base.claims import Claim

FOR_EVER = 1e9


def test_one_of_many_gets_a_claim_and_the_others_learn_its_outcome(tmp_path):
    claims = [Claim(tmp_path / "file") for _ in range(8)]
    with ThreadPoolExecutor(8) as pool:
        with contextlib.ExitStack() as held:
            taken = list(pool.map(lambda claim: claim.take(held), claims))
            waits = [pool.submit(claim.wait, FOR_EVER) for claim in claims]
            claims[taken.index(True)].outcome = "well"
        assert taken.count(True) == 1 and {wait.result() for wait in waits} == {"well"}


def test_nobody_waits_for_a_holder_that_is_dead_or_hangs_or_for_a_folder_that_is_gone(tmp_path):
    (tmp_path / "dead").mkdir()
    assert Claim(tmp_path / "dead").wait(FOR_EVER, silence=0.2) is None
    with contextlib.ExitStack() as held:
        assert Claim(tmp_path / "hangs").take(held)
        assert Claim(tmp_path / "hangs").wait(patience=0.2, silence=FOR_EVER) is None
        gone = Claim(tmp_path / "gone/file")
        assert not gone.take(held) and gone.wait(FOR_EVER, FOR_EVER) is None
