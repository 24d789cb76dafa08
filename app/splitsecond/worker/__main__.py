"""The worker's process."""

from splitsecond.worker.assembly import Assembly
from splitsecond.worker.service import serve

serve(Assembly)
