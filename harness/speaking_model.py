"""A tiny GGUF whose weights make it say a chosen text, in our worker and in llama-server.

It is an n-gram table in the form of a one-layer Llama. Attention head k copies the token from k
positions back. Each feed-forward unit fires on one n-gram, and the longest decides what follows.
"""

import itertools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import gguf
import numpy as np
from gguf.vocab import bytes_to_unicode

Ngrams = dict[tuple[int, ...], int]  # Each n-gram gives the token that follows it.

MIN_ORDER = 32  # A shorter n-gram could match the end of a prompt by chance.
CONTEXT = 32768

_BITS, _HEAD, _ROPE_BASE = 16, 32, 10_000.0
# A hidden row holds a one, the token's bits, the next token's bits, and a score for each n-gram.
_ONE, _TOKEN, _NEXT, _SCORES = 0, slice(1, 1 + _BITS), slice(1 + _BITS, 1 + 2 * _BITS), 64
_NORM = 1e6  # With this weight, and its square as epsilon, an RMS norm changes nothing.


def write_speaking_model(
    path: Path,
    text: str,
    template: str,
    *,
    end_of_turn: Sequence[str] = ("<|im_end|>",),
    control: Sequence[str] = (),
    user_defined: Sequence[str] = (),
    bos: str = "<s>",
    resume_after: Sequence[str] = (),
    cues: Mapping[str, str] | None = None,
) -> Path:
    """Write a model that says `text` after any prompt, at any usual temperature, and ends its turn.

    `template` is the chat template's source. The vocabulary is the 256 bytes and the special
    tokens: `bos`, `control`, `user_defined`, and up to three in `end_of_turn`. The first of those
    is EOS, and is added to a text that does not end in one. BOS is not added to a prompt.

    If the prompt ends in a beginning of `text`, such as "<think>\\n", the model says the rest.

    Whenever the tokens so far end in a string of `resume_after`, such as "</think>", it goes on
    from the end of that string's first occurrence in `text`. A prompt can cause that too. Forced
    tokens after the string must be those of `text`, since any other token starts it from the top.

    Whenever they end in a key of `cues`, it says that key's value instead. With the end of a prompt
    that holds a tool's result as the key, it answers there rather than calling again.
    """
    specials = list(dict.fromkeys([*end_of_turn, bos, *control, *user_defined]))
    replies = {"": text}
    replies |= {marker: text[text.index(marker) + len(marker) :] for marker in resume_after}
    scripts = []
    for cue, reply in (replies | dict(cues or {})).items():
        ending = "" if reply.endswith(tuple(end_of_turn)) else end_of_turn[0]
        scripts.append((_tokenize(cue, specials), _tokenize(reply + ending, specials)))
    longest_cue = max(len(cue) for cue, _ in scripts)
    orders = itertools.count(max(MIN_ORDER, longest_cue), 8)
    order, ngrams = next((n, table) for n in orders if (table := _ngrams(scripts, n)))

    writer = gguf.GGUFWriter(path, "llama")
    writer.add_chat_template(template)
    size = _add_tokenizer(writer, specials, user_defined)
    writer.add_bos_token_id(256 + specials.index(bos))
    setters = (writer.add_eos_token_id, writer.add_eot_token_id, writer.add_eom_token_id)
    for number, token in enumerate(end_of_turn):
        setters[number](256 + specials.index(token))
    _add_network(writer, ngrams, order, size)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def _tokenize(text: str, specials: list[str]) -> list[int]:
    pattern = "|".join(map(re.escape, sorted(specials, key=len, reverse=True)))
    tokens: list[int] = []
    for piece in re.split(f"({pattern})", text):
        tokens += [256 + specials.index(piece)] if piece in specials else piece.encode()
    return tokens


def _ngrams(scripts: list[tuple[list[int], list[int]]], order: int) -> Ngrams | None:
    """Return the table, or None if `order` tokens are too few to tell what comes next."""
    ngrams: Ngrams = {}
    for cue, reply in scripts:
        tokens = cue + reply
        for end in range(len(cue), len(tokens)):
            ngram = tuple(tokens[max(0, end - order) : end])
            # Where a whole cue and reply begin another script, the earlier script wins.
            if ngrams.setdefault(ngram, tokens[end]) != tokens[end] and len(ngram) == order:
                return None
    return ngrams


def _add_tokenizer(
    writer: gguf.GGUFWriter, specials: list[str], user_defined: Sequence[str]
) -> int:
    """Add a byte-level vocabulary, and return its size."""
    spellings = bytes_to_unicode()
    # llama.cpp needs one merge. No UTF-8 text has these two bytes.
    merge = (spellings[0xFE], spellings[0xFF])
    tokens = [*(spellings[byte] for byte in range(256)), *specials, "".join(merge)]
    types = dict.fromkeys(specials, gguf.TokenType.CONTROL)
    types |= dict.fromkeys(user_defined, gguf.TokenType.USER_DEFINED)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(tokens)
    writer.add_token_types([types.get(token, gguf.TokenType.NORMAL) for token in tokens])
    writer.add_token_merges([" ".join(merge)])
    writer.add_add_bos_token(False)
    return len(tokens)


def _add_network(writer: gguf.GGUFWriter, ngrams: Ngrams, order: int, size: int) -> None:
    units = -(-len(ngrams) // _HEAD) * _HEAD
    width = _SCORES + units
    writer.add_file_type(gguf.LlamaFileType.ALL_F32)
    writer.add_context_length(CONTEXT)
    writer.add_embedding_length(width)
    writer.add_block_count(1)
    writer.add_feed_forward_length(units)
    writer.add_head_count(order)
    writer.add_head_count_kv(1)
    writer.add_key_length(_HEAD)
    writer.add_value_length(_HEAD)
    writer.add_rope_dimension_count(_HEAD)
    writer.add_rope_freq_base(_ROPE_BASE)
    writer.add_layer_norm_rms_eps(_NORM**2)

    bits = (np.arange(size)[:, None] >> np.arange(_BITS) & 1) * 2.0 - 1
    embedding, output = np.zeros((2, size, width))
    embedding[:, _ONE], embedding[:, _TOKEN] = 1, bits
    # The next token's logit is 0, and any other's is -40 or less.
    output[:, _ONE], output[:, _NEXT] = -20 * _BITS, 20 * bits
    norm = np.full(width, _NORM)
    block = {"attn_norm": norm, "ffn_norm": norm}
    block |= _attention(ngrams, bits, order, width) | _feed_forward(ngrams, bits, units, width)
    tensors = {"token_embd": embedding, "output_norm": norm, "output": output}
    tensors |= {f"blk.0.{name}": weights for name, weights in block.items()}
    for name, weights in tensors.items():
        writer.add_tensor(f"{name}.weight", weights.astype(np.float32))


def _attention(ngrams: Ngrams, bits: np.ndarray, order: int, width: int) -> dict[str, np.ndarray]:
    """Score each n-gram by how many of its bits agree with the latest tokens'."""
    query = np.zeros((order, _HEAD, width))
    key, value = np.zeros((2, _HEAD, width))
    # Keys are all alike, so only RoPE tells them apart. Query k is turned back by k positions.
    angles = np.outer(np.arange(order), _ROPE_BASE ** (-np.arange(0, _HEAD, 2) / _HEAD))
    query[:, 0::2, _ONE], query[:, 1::2, _ONE] = 256 * np.cos(angles), -256 * np.sin(angles)
    key[0::2, _ONE] = 1
    value[:_BITS, _TOKEN] = np.eye(_BITS)
    scores = np.zeros((width, order, _HEAD))
    for unit, ngram in enumerate(ngrams):
        scores[_SCORES + unit, : len(ngram), :_BITS] = bits[list(reversed(ngram))]
    return {
        "attn_q": query.reshape(-1, width),
        "attn_k": key,
        "attn_v": value,
        "attn_output": scores.reshape(width, -1),
    }


def _feed_forward(
    ngrams: Ngrams, bits: np.ndarray, units: int, width: int
) -> dict[str, np.ndarray]:
    """Fire one unit for each n-gram with a full score, and write the longest one's next token."""
    gate, up = np.zeros((2, units, width))
    down = np.zeros((width, units))
    steepness = 32
    up[:, _ONE] = 1 / steepness
    for unit, (ngram, token) in enumerate(ngrams.items()):
        # A wrong bit costs 2, so the gate is positive only for a full score.
        gate[unit, _SCORES + unit] = steepness
        gate[unit, _ONE] = steepness * (1 - _BITS * len(ngram))
        down[_NEXT, unit] = bits[token]
        # An n-gram's suffixes fire with it, so it cancels what they write.
        suffixes = (ngram[start:] for start in range(1, len(ngram) + 1))
        if ngram:
            down[_NEXT, unit] -= bits[next(ngrams[s] for s in suffixes if s in ngrams)]
    return {"ffn_gate": gate, "ffn_up": up, "ffn_down": down}
