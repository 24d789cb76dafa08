"""The worker's process."""

from splitsecond.worker.builder import WorkerBuilder
from splitsecond.worker.service import serve

serve(WorkerBuilder)
