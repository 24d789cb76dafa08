"""`python -m splitsecond`, which is how a kiosk starts its server."""

from splitsecond.cli import app

app(prog_name="splitsecond")
