"""The reader of the booth's TOML file. Each error names the key or the line that is wrong."""

import difflib
import tomllib
from collections.abc import Iterator
from pathlib import Path

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from splitsecond.booth.config import BoothConfig, ConfigSection
from splitsecond.errors import PlainError

MAX_CHARACTERS = 1_000_000
LOGO_SUFFIXES = (".png", ".jpg", ".jpeg", ".svg", ".webp", ".gif")

_EXPECTED = {
    "colours": 'give a colour such as "#ffb13b"',
    "phone_address": 'give an address such as "http://192.168.1.20:8000/"',
}


def read_config(path: Path | None) -> BoothConfig:
    if path is None:
        return BoothConfig()
    try:
        config = BoothConfig.model_validate(tomllib.loads(_read_text(path)))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise PlainError(f"{path} is not valid TOML: {error}.") from error
    except ValidationError as error:
        # A misspelt key is also reported as a missing key, which is the less helpful error.
        problem = min(error.errors(), key=lambda found: found["type"] == "missing")
        raise PlainError(f"In {path}, {_explain(problem)}") from error
    if not config.is_readable:
        raise PlainError(
            f"In {path}, the text would be too like its background to read. "
            "Change colours.ink, colours.page or theme."
        )
    if config.logo is None:
        return config
    return config.model_copy(update={"logo": str(_find_logo(config.logo, path))})


def _read_text(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_CHARACTERS + 1)
    except OSError as error:
        raise PlainError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise PlainError(f"{path} is not in UTF-8, as TOML must be. Save it as that.") from error
    if len(text) > MAX_CHARACTERS:
        raise PlainError(f"{path} is over the limit of {MAX_CHARACTERS:,} characters.")
    return text


def _find_logo(name: str, config_path: Path) -> Path:
    logo = (config_path.parent / Path(name).expanduser()).absolute()
    if not logo.is_file():
        raise PlainError(f"In {config_path}, logo: there is no file {logo}.")
    if logo.suffix.lower() not in LOGO_SUFFIXES:
        raise PlainError(f"In {config_path}, logo: give one of {', '.join(LOGO_SUFFIXES)}.")
    return logo


def _explain(problem: ErrorDetails) -> str:
    location = problem["loc"]
    key = ".".join(part for part in location if isinstance(part, str))
    item = "".join(f", item {part + 1}" for part in location if isinstance(part, int))
    match problem["type"]:
        case "extra_forbidden":
            return f"{key} is not a setting. {_suggestion(str(location[-1]))}"
        case "string_pattern_mismatch":
            return f"{key}: {_EXPECTED[str(location[0])]}."
        case "model_type":
            return f"{key} should be a table, under the heading [{key}]."
    return f"{key}{item}: {problem['msg'].removeprefix('Value error, ')}."


def _suggestion(name: str) -> str:
    keys = dict(_keys(BoothConfig, "at the top, before any [heading]", ""))
    if not (matches := difflib.get_close_matches(name.lower(), keys, 1)):
        return "The manual's booth page lists them."
    return f"Did you mean {matches[0]}, {keys[matches[0]]}?"


def _keys(section: type[ConfigSection], where: str, prefix: str) -> Iterator[tuple[str, str]]:
    """Yield every key and heading, with a phrase that says where in the file it belongs."""
    for name, field in section.model_fields.items():
        if isinstance(field.default, ConfigSection):
            yield f"[{prefix}{name}]", "as a heading"
            yield from _keys(type(field.default), f"under [{prefix}{name}]", f"{prefix}{name}.")
        else:
            yield name, where
