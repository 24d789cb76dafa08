"""The entry point of the worker process."""

from splitsecond.worker.builder import WorkerBuilder
from splitsecond.worker.service import serve

serve(WorkerBuilder)
