"""The worker's process."""

from splitsecond.worker.assembly import build
from splitsecond.worker.service import serve

serve(build)
