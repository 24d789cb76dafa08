"""The stress command. It runs each case on its own servers, and fails if any case fails."""

import signal
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from benchmarks.stress.case import Finding
from benchmarks.stress.cases import CASES
from harness import MODEL
from harness.server import pull

MAX_CASE_S = 300


def main(
    cases: Annotated[list[str] | None, typer.Argument(help=f"Of: {', '.join(CASES)}")] = None,
) -> None:
    """Try crowds, faults and bad input on loopback. It needs Linux."""
    if unknown := set(cases or ()) - set(CASES):
        raise typer.BadParameter(f"no such case: {', '.join(unknown)}")
    model = pull(MODEL, "q8_0")
    failed = []
    signal.signal(signal.SIGALRM, _give_up)
    for name in cases or CASES:
        typer.secho(name, bold=True)
        for finding in _findings_of(name, model):
            verdict = "ok  " if finding.meets_target else "FAIL"
            typer.echo(f"  {verdict}  {finding.what:<42} {' '.join(finding.seen.split())}")
            if not finding.meets_target and name not in failed:
                failed.append(name)
    typer.echo(f"Failed: {', '.join(failed)}" if failed else "Every case holds.")
    raise typer.Exit(1 if failed else 0)


def _findings_of(name: str, model: Path) -> Iterator[Finding]:
    signal.alarm(MAX_CASE_S)
    try:
        with tempfile.TemporaryDirectory() as folder:
            yield from CASES[name](model, Path(folder))
    except Exception as error:  # The other cases must still run.
        yield Finding(type(error).__name__, str(error), meets_target=False)
    finally:
        signal.alarm(0)


def _give_up(_signal: int, _frame: object) -> None:
    raise TimeoutError(f"the case took more than {MAX_CASE_S} s")


if __name__ == "__main__":
    typer.run(main)
