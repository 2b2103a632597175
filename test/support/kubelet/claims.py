"""ResourceClaims, as a test asks for them and as the scheduler leaves them."""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Result:
    request: str
    driver: str
    source: str  # as in Claim.requests
    pool: str
    device: str


@dataclass(eq=False)
class Claim:
    """Each request has a pool's resourceName or another driver, and a count or devices' names.

    A request that is called "nics/first" stands for one with firstAvailable.
    """

    requests: Mapping[str, tuple[str, int | Sequence[str]]]
    name: str = field(default_factory=lambda: f"claim-{uuid.uuid4().hex[:8]}")
    parameters: Any = None  # for our driver
    class_parameters: Any = None
    config: Sequence[Any] = ()  # further entries of the allocation's config, as they are
    admin_access: Sequence[str] = ()  # requests
    uid: str = field(default_factory=lambda: str(uuid.uuid4()))

    # Filled in by the scheduler.
    namespace: str = "default"
    results: list[Result] = field(default_factory=list)
    pods: dict[str, str] = field(default_factory=dict)  # the names of those that have it, by UID

    def devices(self, request: str | None = None) -> list[str]:
        return [each.device for each in self.results if request in (None, each.request)]
