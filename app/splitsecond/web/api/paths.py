"""Which paths are the API's."""

_TOKEN_PATHS = ("/apply-template", "/tokenize", "/detokenize")


def is_api(path: str) -> bool:
    return is_inference(path) or f"{path}/".startswith("/models/")


def is_inference(path: str) -> bool:
    """Return whether a path is in the API, apart from /models, which sets the owner's model."""
    return path.startswith("/v1/") or path in _TOKEN_PATHS
