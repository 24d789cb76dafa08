"""The `logit_bias` field, as OpenAI's map or llama-server's list of pairs."""

import re
from typing import Annotated, Any

from pydantic import PlainValidator

from splitsecond.protocol.sampling_params import BAN, MAX_BIASES
from splitsecond.validation import quoted


def _as_pairs(given: Any) -> tuple[tuple[int, float], ...] | None:
    if not isinstance(given, dict | list):
        raise ValueError(f"give an object of tokens and their biases, not {quoted(given)}")
    if len(given) > MAX_BIASES:
        raise ValueError(f"it may have at most {MAX_BIASES:,} tokens, not {len(given):,}")
    biases = dict(map(_as_pair, given.items() if isinstance(given, dict) else given))
    if len(biases) < len(given):
        raise ValueError("it names a token twice")
    return tuple(biases.items()) or None


def _as_pair(pair: Any) -> tuple[int, float]:
    # In llama-server's list, a token in quotes is text, even if it is made of digits.
    match pair:
        case (str(key), bias) if isinstance(pair, tuple) and re.fullmatch("[0-9]{1,9}", key):
            token = int(key)
        case [token, bias]:
            if type(token) is not int or not 0 <= token < 2**31:
                raise ValueError(f"give a token's id from /tokenize, not {quoted(token)}")
        case _:
            raise ValueError(f"give pairs of a token and its bias, not {quoted(pair)}")
    if bias is False:
        return token, BAN
    if type(bias) not in (int, float) or not BAN <= bias <= -BAN:
        raise ValueError(f"a bias must be from {BAN} to {-BAN}, not {quoted(bias)}")
    return token, bias


LogitBias = Annotated[Any, PlainValidator(_as_pairs)]
