"""The vision projector, which uses llama.cpp's mtmd to cut images into tiles and encode them."""

import ctypes
import io
import os
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import gguf
import llama_cpp
from llama_cpp import mtmd_cpp
from PIL import Image, ImageOps

from splitsecond.errors import PlainError, RefusalError
from splitsecond.worker.backend import ComputeError, Tile
from splitsecond.worker.llama.log import EngineLog
from splitsecond.worker.llama.model import LlamaModel

_NODES_PER_CHECK = 8  # A layer of the vision encoder has some 30 nodes.
_MAX_ASPECT_RATIO = 64  # mtmd would scale a thinner image's short side to nothing.
_LARGE = (4096, 4096)


class LlamaTile:
    def __init__(self, projector: Any, chunk: Any) -> None:
        # Each tile copies its chunk, so that its pixels are freed with it.
        self.chunk: Any = mtmd_cpp.mtmd_input_chunk_copy(chunk)
        weakref.finalize(self, mtmd_cpp.mtmd_input_chunk_free, self.chunk).atexit = False
        self.projector = projector
        self.tokens: int = mtmd_cpp.mtmd_input_chunk_get_n_tokens(chunk)
        self.positions: int = mtmd_cpp.mtmd_input_chunk_get_n_pos(chunk)
        self.is_grid: bool = mtmd_cpp.mtmd_decode_use_mrope(projector)
        # With non-causal attention, all of the tile's tokens must be decoded in one step.
        self.is_indivisible: bool = mtmd_cpp.mtmd_decode_use_non_causal(projector, chunk)


@dataclass(frozen=True)
class EncodedTile:
    tile: LlamaTile
    embeddings: "ctypes.Array[ctypes.c_float]"  # There is a row for each token.

    def decode(self, context: Any, seq_id: int, position: int) -> None:
        tile = self.tile
        limit = llama_cpp.llama_n_ubatch(context)
        if tile.is_indivisible and tile.tokens > limit:
            raise ComputeError(f"a picture's {tile.tokens:,} tokens do not fit a step of {limit:,}")
        result = mtmd_cpp.mtmd_helper_decode_image_chunk(
            tile.projector,
            context,
            tile.chunk,
            self.embeddings,
            llama_cpp.llama_pos(position),
            llama_cpp.llama_seq_id(seq_id),
            limit,
            ctypes.pointer(llama_cpp.llama_pos()),
            mtmd_cpp.mtmd_helper_post_decode_callback(),  # The bindings refuse None.
            ctypes.c_void_p(),
        )
        llama_cpp.llama_synchronize(context)
        if result:
            raise ComputeError(f"reading a picture returned {result}")


class LlamaProjector:
    """A projector, which must be closed before its model. Its thread count is fixed at loading."""

    def __init__(self, model: LlamaModel, path: Path, threads: int, use_gpu: bool) -> None:
        self._width = llama_cpp.llama_model_n_embd_inp(model.handle)
        self._abort_hook = _AbortHook()
        params = mtmd_cpp.mtmd_context_params_default()
        params.use_gpu = use_gpu
        params.n_threads = threads
        params.print_timings = False
        if not use_gpu:  # Each check would stall a GPU, which is soon done anyway.
            params.cb_eval = self._abort_hook.callback
        _check_file(path)
        self._handle = _load(model, path, params)

        parts = self._parts(_LARGE, None)
        # A token that the projector asks for by name is -1 if the model lacks it.
        if any(isinstance(part, list) and min(part) < 0 for part in parts):
            self.close()
            raise PlainError(f"{path} is the projector of another model than {model.name}.")
        step = llama_cpp.llama_context_default_params().n_ubatch
        if any(isinstance(t, LlamaTile) and t.is_indivisible and t.tokens > step for t in parts):
            self.close()
            params.image_max_tokens = step
            self._handle = _load(model, path, params)

    def cut(self, picture: bytes) -> list[list[int] | Tile]:
        try:
            with Image.open(io.BytesIO(picture), formats=["PNG", "JPEG"]) as file:
                image = file.convert("RGB")
        except Exception as error:  # Each decoder has errors of its own.
            raise RefusalError("A picture is damaged. Attach it again.") from error
        min_side = max(image.size) // _MAX_ASPECT_RATIO
        if min(image.size) < min_side:
            size = (max(image.width, min_side), max(image.height, min_side))
            image = ImageOps.pad(image, size, color="white")
        return self._parts(image.size, image.tobytes())

    def encode(self, tile: Tile, should_abort: Callable[[], bool]) -> EncodedTile | None:
        assert isinstance(tile, LlamaTile)
        if should_abort():
            return None
        self._abort_hook.should_abort = should_abort
        result = mtmd_cpp.mtmd_encode_chunk(self._handle, tile.chunk)
        if self._abort_hook.end():  # mtmd reports success even then, with an unfinished output.
            return None
        if result:
            raise ComputeError(f"encoding a picture returned {result}")
        embeddings = (ctypes.c_float * (tile.tokens * self._width))()
        output: Any = mtmd_cpp.mtmd_get_output_embd(self._handle)
        ctypes.memmove(embeddings, output, ctypes.sizeof(embeddings))
        return EncodedTile(tile, embeddings)

    def close(self) -> None:
        mtmd_cpp.mtmd_free(self._handle)

    def _parts(self, size: tuple[int, int], rgb: Any) -> list[list[int] | Tile]:
        """Cut an image into tokens and tiles. If `rgb` is None, the tiles can only be counted."""
        with ExitStack() as stack:
            pixels: Any = ctypes.cast(rgb, ctypes.POINTER(ctypes.c_uint8))
            bitmap: Any = mtmd_cpp.mtmd_bitmap_init(*size, pixels)
            stack.callback(mtmd_cpp.mtmd_bitmap_free, bitmap)
            chunks: Any = mtmd_cpp.mtmd_input_chunks_init()
            stack.callback(mtmd_cpp.mtmd_input_chunks_free, chunks)
            inputs: Any = ctypes.pointer(ctypes.pointer(mtmd_cpp.mtmd_input_part(bitmap=bitmap)))
            # This reads the projector and changes nothing in it, so it needs no lock.
            if mtmd_cpp.mtmd_tokenize_from_parts(self._handle, chunks, inputs, 1, False):
                raise RefusalError(f"The model cannot read a picture of {size[0]} × {size[1]}.")
            count = mtmd_cpp.mtmd_input_chunks_size(chunks)
            return [self._part(mtmd_cpp.mtmd_input_chunks_get(chunks, n)) for n in range(count)]

    def _part(self, chunk: Any) -> list[int] | Tile:
        if mtmd_cpp.mtmd_input_chunk_get_type(chunk) != mtmd_cpp.MTMD_INPUT_CHUNK_TYPE_TEXT:
            return LlamaTile(self._handle, chunk)
        count = ctypes.c_size_t()
        tokens: Any = mtmd_cpp.mtmd_input_chunk_get_tokens_text(chunk, ctypes.pointer(count))
        return list(tokens[: count.value])


def _load(model: LlamaModel, path: Path, params: mtmd_cpp.mtmd_context_params) -> Any:
    log = _ProjectorLog()
    if handle := mtmd_cpp.mtmd_init_from_file(os.fsencode(path), model.handle, params):
        return handle
    meanings = {
        "mismatch between text model": f"is the projector of another model than {model.name}.",
        "unknown projector type": "is a kind of projector that this engine does not know.",
    }
    raise log.explain(path, meanings, "is damaged, or is not a projector that this engine can run.")


class _AbortHook:
    """A stand-in for the abort callback that mtmd lacks: an eval callback can also end a graph."""

    def __init__(self) -> None:
        self.callback = llama_cpp.ggml_backend_sched_eval_callback(self._observe)
        self.should_abort: Callable[[], bool] = lambda: False
        self._nodes = 0
        self._has_aborted = False

    def end(self) -> bool:
        """Reset for the next graph, and return whether this one was aborted."""
        has_aborted, self._has_aborted = self._has_aborted, False
        self.should_abort = lambda: False
        self._nodes = 0
        return has_aborted

    def _observe(self, _node: object, is_asking: bool, _user_data: object) -> bool:
        """If `is_asking`, return whether to pause after this node. Otherwise, whether to go on."""
        if is_asking:
            self._nodes += 1
            return self._nodes % _NODES_PER_CHECK == 0
        self._has_aborted = self._has_aborted or self.should_abort()
        return not self._has_aborted


class _ProjectorLog(EngineLog):
    """A log for mtmd too, whose separate callback must outlive any later `EngineLog`."""

    _installed_in_mtmd: ClassVar["_ProjectorLog"]

    def __init__(self) -> None:
        super().__init__()
        mtmd_cpp.mtmd_helper_log_set(self._callback, ctypes.c_void_p())
        _ProjectorLog._installed_in_mtmd = self


def _check_file(path: Path) -> None:
    """Refuse a file that is no projector, or is truncated, which mtmd would load regardless."""
    try:
        with path.open("rb") as stream:
            if stream.read(4) != b"GGUF":
                raise PlainError(f"{path} is not a GGUF file.")
        has_vision = gguf.GGUFReader(path).get_field(gguf.Keys.Clip.HAS_VISION_ENCODER)
    except OSError as error:
        raise PlainError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, LookupError) as error:
        raise PlainError(f"{path} is truncated or damaged. Download it again.") from error
    if not (has_vision and has_vision.contents()):
        raise PlainError(f"{path} is not a vision projector. Those have mmproj in their names.")
