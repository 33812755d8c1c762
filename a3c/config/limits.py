"""Lists the limits on the sizes in a config. Each is far above what a real run needs."""

from typing import Annotated

from pydantic import Field

from a3c.config.schema import Count, NonNegativeInteger, Positive

MOST_ENVIRONMENTS = 100_000
MOST_PROCESSES = 4096
MOST_SERVERS = 256
MOST_REPEATS = 1_000_000
MOST_SIMULATIONS = 10_000

Environments = Annotated[Count, Field(le=MOST_ENVIRONMENTS)]
Workers = Annotated[Count, Field(le=MOST_PROCESSES)]
Actors = Annotated[NonNegativeInteger, Field(le=MOST_PROCESSES)]
Servers = Annotated[NonNegativeInteger, Field(le=MOST_SERVERS)]
Repeats = Annotated[Count, Field(le=MOST_REPEATS)]  # steps of a rollout, episodes, trials, ...
ReplaySteps = Annotated[Count, Field(le=1_000_000_000)]
Simulations = Annotated[NonNegativeInteger, Field(le=MOST_SIMULATIONS)]
Width = Annotated[Count, Field(le=65_536)]
Layers = Annotated[list[Width], Field(max_length=1000)]
Thousands = Annotated[Count, Field(le=10_000)]
Timeout = Annotated[Positive, Field(le=1_000_000_000)]  # so that it fits a count of milliseconds
