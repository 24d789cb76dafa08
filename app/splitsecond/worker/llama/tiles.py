"""A picture's tiles as the engine holds them, before and after they are encoded."""

import ctypes
import weakref
from dataclasses import dataclass
from typing import Any

import llama_cpp
from llama_cpp import mtmd_cpp

from splitsecond.worker.backend import ComputeError


class LlamaTile:
    def __init__(self, projector: Any, chunk: Any) -> None:
        # A copy of its own, so that each tile's pixels go as soon as that tile does.
        self.chunk: Any = mtmd_cpp.mtmd_input_chunk_copy(chunk)
        weakref.finalize(self, mtmd_cpp.mtmd_input_chunk_free, self.chunk).atexit = False
        self.projector = projector
        self.tokens: int = mtmd_cpp.mtmd_input_chunk_get_n_tokens(chunk)
        self.positions: int = mtmd_cpp.mtmd_input_chunk_get_n_pos(chunk)
        self.is_grid: bool = mtmd_cpp.mtmd_decode_use_mrope(projector)
        # Then its tokens all attend to each other, and must be computed at once.
        self.is_indivisible: bool = mtmd_cpp.mtmd_decode_use_non_causal(projector, chunk)


@dataclass(frozen=True)
class EncodedTile:
    tile: LlamaTile
    embeddings: "ctypes.Array[ctypes.c_float]"  # a row for each token

    def decode(self, context: Any, seq_id: int, position: int) -> None:
        tile, most = self.tile, llama_cpp.llama_n_ubatch(context)
        if tile.is_indivisible and tile.tokens > most:
            raise ComputeError(f"a picture's {tile.tokens:,} tokens do not fit a step of {most:,}")
        result = mtmd_cpp.mtmd_helper_decode_image_chunk(
            tile.projector,
            context,
            tile.chunk,
            self.embeddings,
            llama_cpp.llama_pos(position),
            llama_cpp.llama_seq_id(seq_id),
            most,
            ctypes.pointer(llama_cpp.llama_pos()),
            mtmd_cpp.mtmd_helper_post_decode_callback(),  # an empty one: the bindings refuse None
            ctypes.c_void_p(),
        )
        llama_cpp.llama_synchronize(context)
        if result:
            raise ComputeError(f"reading a picture returned {result}")
