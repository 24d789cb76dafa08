"""The clock that stamps events, the calendar, and the ranges of counts."""

import time
from collections.abc import Callable
from datetime import datetime
from typing import Annotated

from pydantic import Field

NS_PER_MS = 10**6
NS_PER_S = 10**9

Clock = Callable[[], int]
Calendar = Callable[[], datetime]

# It is monotonic, finer than a microsecond, and the same in every process of a machine.
system_clock: Clock = time.perf_counter_ns

Count = Annotated[int, Field(ge=0, lt=2**63)]
PositiveCount = Annotated[int, Field(ge=1, lt=2**63)]
