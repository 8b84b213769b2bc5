from hypothesis import given
from hypothesis import strategies as st

from orchestrator.remote.session import MarkedStream

MARK = "@hpcbuild-0123"
near_misses = st.sampled_from([b"@", b"@hpc", b"@hpcbuild-012", b"\n", b"\r", b"\xff", b"{}"])
reports = st.fixed_dictionaries({"exit": st.integers(0, 255)})


@given(st.lists(near_misses | reports), st.lists(st.integers(1, 20), min_size=1))
def test_output_and_reports_come_apart_however_the_stream_is_cut(pieces, sizes):
    pieces = [*pieces, {"exit": 0}]
    wire = b"".join(
        piece if isinstance(piece, bytes) else f'{MARK} {{"exit": {piece["exit"]}}}\n'.encode()
        for piece in pieces
    )
    stream, received = MarkedStream(MARK), []
    while wire:
        received += stream.feed(wire[: sizes[0]])
        wire, sizes = wire[sizes[0] :], sizes[1:] + sizes[:1]

    def flat(items):
        return [unit for item in items for unit in (item if isinstance(item, bytes) else [item])]

    assert flat(received) == flat(pieces)


def test_an_unfinished_line_of_progress_is_not_held_back():
    assert list(MarkedStream(MARK).feed(b"\rbuild 3/22")) == [b"\rbuild 3/22"]
