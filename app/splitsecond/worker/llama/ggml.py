"""Access to the ggml functions that the bindings load but do not declare."""

from typing import Any

from llama_cpp._ctypes_extensions import load_shared_library
from llama_cpp._ggml import libggml, libggml_base_path

_LIBRARIES = (libggml, load_shared_library("ggml-base", libggml_base_path))


def declared(name: str, result: Any, *arguments: Any) -> Any:
    function = next(library[name] for library in _LIBRARIES if hasattr(library, name))
    function.restype, function.argtypes = result, arguments
    return function
