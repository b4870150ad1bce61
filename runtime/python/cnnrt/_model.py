import ctypes
import os
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from cnnrt._library import c_path, library

_DTYPES = (np.dtype(np.float32), np.dtype(np.float16), np.dtype(np.uint8))


@dataclass(frozen=True)
class TensorInfo:
    """An input or output. A size that a model leaves open is -1, and so is the one size of an unknown shape."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]


def list_tensors(query: Callable[[ctypes.c_void_p, int], Any], handle: ctypes.c_void_p) -> tuple[TensorInfo, ...]:
    found: list[TensorInfo] = []
    while pointer := query(handle, len(found)):
        info = pointer.contents
        shape = (-1,) if info.rank < 0 else tuple(info.dims[axis] for axis in range(info.rank))
        found.append(TensorInfo(os.fsdecode(info.name), _DTYPES[info.type], shape))
    return tuple(found)


def destroy_with(owner: object, destroy: Callable[..., None], *arguments: object) -> None:
    """Calls destroy when owner is collected, but not at exit, when other threads may still be using it."""
    weakref.finalize(owner, destroy, *arguments).atexit = False


class Model:
    """An ONNX model, from its path or its bytes. It never changes, so threads and engines may share it."""

    def __init__(self, source: str | os.PathLike[str] | bytes) -> None:
        self._handle = ctypes.c_void_p()
        if isinstance(source, bytes):
            library.cnnrt_model_load_memory(source, len(source), self._handle)
        else:
            library.cnnrt_model_load_file(c_path(source), self._handle)
        destroy_with(self, library.cnnrt_model_destroy, self._handle)
        self.inputs = list_tensors(library.cnnrt_model_input, self._handle)
        self.outputs = list_tensors(library.cnnrt_model_output, self._handle)
