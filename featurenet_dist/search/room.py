"""How a search keeps within its memory: by the size of its correlations, and by how many trials run at once."""

import math
from dataclasses import dataclass

from featurenet_dist.engines import with_node_addresses
from featurenet_dist.errors import BudgetError
from featurenet_dist.resources import usable_memory
from featurenet_dist.settings import Settings, format_size, size_flag

#: This process with Ray's servers, the dashboard's processes, and a worker before it holds any data.
BASE_BYTES, DASHBOARD_BYTES, WORKER_BYTES = 550 * 10**6, 400 * 10**6, 250 * 10**6
#: This process holds the correlations as arrays and as bytes, and so does Ray's store. A worker also holds a graph
#: that is cut from them, and that graph's walk tables.
COPIES_HERE, COPIES_IN_A_WORKER = 3, 5


@dataclass(frozen=True)
class Room:
    #: Bytes left for correlations and workers. Another cluster's workers are not ours to count.
    spare: float
    #: The job's whole bound.
    memory: float = math.inf

    @classmethod
    def of(cls, settings: Settings, dashboard: bool) -> "Room":
        if with_node_addresses(settings).ray:
            return cls(math.inf)
        base, memory = BASE_BYTES + dashboard * DASHBOARD_BYTES, settings.memory_bytes or usable_memory()
        if memory <= base + WORKER_BYTES:
            raise BudgetError(
                f"Ray and one trial need over {format_size(base + WORKER_BYTES)}, but the job may use "
                f"{format_size(memory)}. Raise --memory to {size_flag(base + 2 * WORKER_BYTES)}"
                f"{', or give --no-dashboard' if dashboard else ''}."
            )
        return cls(memory - base, memory)

    def check(self, objective_bytes: int) -> None:
        """Refuse correlations that leave no room for one worker."""
        lacking = WORKER_BYTES + (COPIES_HERE + COPIES_IN_A_WORKER) * objective_bytes - self.spare
        if lacking > 0:
            raise BudgetError(
                f"Each trial would hold {format_size(objective_bytes)} of links, which do not fit. "
                f"Raise --memory to {size_flag(self.memory + 1.05 * lacking)}."
            )

    def workers(self, cpus: int, objective_bytes: int) -> int:
        fitting = (self.spare - COPIES_HERE * objective_bytes) / (WORKER_BYTES + COPIES_IN_A_WORKER * objective_bytes)
        return max(1, int(min(cpus, fitting)))
