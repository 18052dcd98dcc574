"""The package's folder is an installation prefix, with bin, lib and share in it."""

from pathlib import Path

from ._errors import NotFoundError
from ._plugins import announce_plugins

PREFIX = Path(__file__).absolute().parent


def onnxruntime_library() -> str:
    """The plugin's path, for onnxruntime.register_execution_provider_library."""
    path = PREFIX / "lib" / "libportml-onnxruntime.so"
    if not path.exists():
        raise NotFoundError(
            "this PortML was built without ONNX Runtime's headers, and so without its plugin; "
            "docs/onnxruntime.md tells how to build with them"
        )
    announce_plugins()
    return str(path)
