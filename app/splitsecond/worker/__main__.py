"""The worker's process."""

from splitsecond.worker.assembly import Assembly
from splitsecond.worker.service import serve
from splitsecond.worker.weighing import needs_room

serve(Assembly, needs_room)
