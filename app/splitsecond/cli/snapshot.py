"""The arguments of `splitsecond snapshot`."""

import re
from pathlib import Path
from typing import Annotated, get_args

import typer

from splitsecond.cli.flags import BoothConfigFlag, existing, flag, run, validated
from splitsecond.cli.snapshot_run import Shot, take_snapshot
from splitsecond.settings import ServerSettings, Settings
from splitsecond.web.replay.query import ReplayQuery, Scheme, View


def snapshot(
    trace: Annotated[Path, typer.Argument(help="A reply's trace.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The PNG to write.")],
    at: Annotated[
        float | None, typer.Option(help="Milliseconds since the message. By default, the end.")
    ] = None,
    view: View = "chat",
    theme: Annotated[
        list[Path] | None, flag("theme", "light, dark, or a CSS file. May be repeated.")
    ] = None,
    size: Annotated[
        str | None, typer.Option(metavar="WxH", help="1280x800, or 1920x1080 for the booth.")
    ] = None,
    booth_config: BoothConfigFlag = None,
) -> None:
    """Save a picture of a replay, frozen at an instant. Needs the extra "snapshot"."""
    if output.suffix.lower() != ".png":
        raise typer.BadParameter("give a name that ends in .png.", param_hint="--output")
    schemes = [name for name in get_args(Scheme) if Path(name) in (theme or ())]
    sheets = [path for path in theme or () if str(path) not in schemes]
    if len(schemes) > 1 or len(sheets) > 1:
        raise typer.BadParameter("give one CSS file, and light or dark.", param_hint="--theme")
    address = validated(ReplayQuery, at=at, view=view, theme=next(iter(schemes), None))
    settings = Settings(
        server=ServerSettings(port=0),
        theme=existing(next(iter(sheets), None), "CSS", "--theme"),
        replay=trace,
        booth_config=booth_config,
    )
    size = size or ("1920x1080" if view == "booth" else "1280x800")
    run(take_snapshot(settings, Shot(address, *_dimensions(size), output)))


def _dimensions(size: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"([1-9]\d{2,3})[x×]([1-9]\d{2,3})", size, re.IGNORECASE)):
        raise typer.BadParameter("give one such as 1280x800, of 100 to 9999.", param_hint="--size")
    return int(match[1]), int(match[2])
