"""The worker's process."""

from splitsecond.worker.builder import Assembly
from splitsecond.worker.service import serve

serve(Assembly)
