"""The explicit template instantiations in a preprocessed file, and the text of a shard that has only some."""

from __future__ import annotations

import re

from ..lean import preprocessed

# At the start of a statement, `template` without a `<` can be nothing else.
_INSTANTIATION = re.compile(r"(?<=[;{}])\s*(template\b\s*[^<\s][^;{}]*;)")
# Up to GCC 12, <iostream> gives every file this variable. One shard is enough to have it.
_STREAM_INITIALIZER = re.compile(r"static ios_base::Init __ioinit;")


class Instantiations:
    """Those of one preprocessed text, in order."""

    def __init__(self, text: str) -> None:
        code = preprocessed.code_only(text)
        found = list(_INSTANTIATION.finditer(code))
        self._text = text
        self._spans = [match.span(1) for match in found]
        self._stream_initializers = [match.span() for match in _STREAM_INITIALIZER.finditer(code)]
        self.statements = [match[1].split() for match in found]

    def text_with(self, kept: range) -> str:
        """Return the text with only the instantiations whose numbers are in `kept`."""
        dropped = [span for number, span in enumerate(self._spans) if number not in kept]
        if 0 not in kept:
            dropped += self._stream_initializers
        return preprocessed.without(self._text, sorted(dropped))
