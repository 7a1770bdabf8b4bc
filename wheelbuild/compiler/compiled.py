"""A source that missed the cache. Apart from the ledger, which an unchanged build never loads."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Compiled:
    source: str
    why: str
    steps: dict[str, int]
    seconds: float
    remote_steps: int = 0
