"""How long a step takes and how much memory it needs, learnt from earlier ones."""

from typing import NamedTuple

from wheelbuild.common.files import digest
from wheelbuild.common.store import Store

_MB = 1 << 20


class Cost(NamedTuple):
    seconds: float
    memory: int


# Before a step of its kind has run on a file: a fixed part, and a part per MB of preprocessed text.
_GUESSES = {
    "preprocess": (Cost(0.1, 150 * _MB), Cost(0.07, 0)),
    "cudafe++": (Cost(0.2, 100 * _MB), Cost(1.5, 200 * _MB)),
    "cicc": (Cost(0.5, 300 * _MB), Cost(1.7, 250 * _MB)),
    "outline": (Cost(0.2, 100 * _MB), Cost(0.2, 30 * _MB)),
    "trim": (Cost(0.5, 300 * _MB), Cost(0.4, 60 * _MB)),
    "trimmed cicc": (Cost(0.5, 300 * _MB), Cost(0.4, 70 * _MB)),
    "extract": (Cost(0.5, 200 * _MB), Cost(0.2, 20 * _MB)),
    "extracted cicc": (Cost(0.5, 300 * _MB), Cost(0.1, 20 * _MB)),
    "ptxas": (Cost(1, 500 * _MB), Cost(0, 0)),
    "fatbinary": (Cost(0.1, 100 * _MB), Cost(0, 0)),
    "wrapper": (Cost(0, 50 * _MB), Cost(0, 0)),
    "assembler": (Cost(0.2, 200 * _MB), Cost(0, 0)),
    "host": (Cost(0.5, 300 * _MB), Cost(3, 150 * _MB)),
}
_OTHER = (Cost(20, 2000 * _MB), Cost(0, 0))


class Costs:
    def __init__(self, store: Store, project: str) -> None:
        self._store, self._key = store, digest("costs", project)
        self._known = store.get(self._key, dict[str, Cost], shared=False) or {}
        self._fresh: set[str] = set()

    def estimate(self, source: str, kind: str, text_size: int = 0) -> Cost:
        if known := self._known.get(f"{kind} {source}"):
            return known
        fixed, rate = _GUESSES.get(kind, _OTHER)
        size = text_size / _MB
        return Cost(fixed.seconds + rate.seconds * size, int(fixed.memory + rate.memory * size))

    def learn(self, source: str, kind: str, cost: Cost) -> None:
        name = f"{kind} {source}"
        if name in self._fresh:
            last = self._known[name]
            cost = Cost((last.seconds + cost.seconds) / 2, max(last.memory, cost.memory))
        self._known[name] = cost
        self._fresh.add(name)

    def save(self) -> None:
        if self._fresh:
            self._store.put(self._key, self._known, shared=False)
