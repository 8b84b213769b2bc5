"""What each release's tries came to, kept in one file so that a gauntlet can be resumed."""

import json
import threading
from dataclasses import asdict, dataclass
from typing import Optional

from orchestrator.payload.base import files


@dataclass
class Try:
    state: str = "unfinished"
    """`passed`, `failed` or `unfinished`. An unfinished try is taken up again, and counts only once."""
    run: Optional[str] = None
    started: float = 0
    seconds: int = 0
    cause: str = ""
    detail: str = ""


class Results:
    def __init__(self, path):
        self._path = path
        self._lock = threading.Lock()
        saved = json.loads(path.read_text()) if path.exists() else {}
        self._tries = {name: [Try(**each) for each in tries] for name, tries in saved.items()}

    def tries(self, release):
        return self._tries.get(release.requirement, [])

    def state(self, release):
        tries = self.tries(release)
        return tries[-1].state if tries else "not tried"

    def passed_at_first_try(self, release):
        tries = self.tries(release)
        return bool(tries) and tries[0].state == "passed"

    def record(self, release, attempt):
        """Save `attempt`, in place of the release's unfinished try if it has one."""
        with self._lock:
            finished = [each for each in self.tries(release) if each.state != "unfinished"]
            self._tries[release.requirement] = [*finished, attempt]
            saved = {name: [asdict(each) for each in tries] for name, tries in self._tries.items()}
            with files.replacing(self._path) as draft:
                draft.write_text(json.dumps(saved, indent=1) + "\n")
