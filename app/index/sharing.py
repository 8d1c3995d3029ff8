"""Memory that other processes can map, and pickles that refer to it in place of copying it."""

import io
import mmap
import os
import pickle
import weakref
from typing import Any, ClassVar

import numpy as np

_mapped = weakref.WeakValueDictionary[int, mmap.mmap]()


class Shared(mmap.mmap):
    least: ClassVar[float] = np.inf
    """Arrays of this many bytes are shared. By default none is, since shared memory seldom gets huge pages."""
    sizes: ClassVar[dict[int, int]] = {}
    """Of those that exist, by descriptor."""
    descriptor: int

    @classmethod
    def of(cls, size: int) -> "Shared":
        descriptor = os.memfd_create("nearwise")
        os.ftruncate(descriptor, size)
        memory = cls(descriptor, size)
        memory.descriptor, cls.sizes[descriptor] = descriptor, size
        weakref.finalize(memory, _close, descriptor)
        return memory


def _close(descriptor: int) -> None:
    del Shared.sizes[descriptor]
    os.close(descriptor)


def memory_under(array: Any) -> mmap.mmap | None:
    while array is not None and not isinstance(array, mmap.mmap):
        array = array.obj if isinstance(array, memoryview) else getattr(array, "base", None)
    return array


class _Pickler(pickle.Pickler):
    def persistent_id(self, value: Any) -> Any:
        if type(value) is not np.ndarray or not isinstance(memory := memory_under(value), Shared):
            return None
        offset = value.ctypes.data - np.frombuffer(memory, np.uint8).ctypes.data
        path, inode = f"/proc/{os.getpid()}/fd/{memory.descriptor}", os.fstat(memory.descriptor).st_ino
        return path, inode, value.shape, value.dtype.str, offset, value.strides


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, reference: Any) -> Any:
        path, inode, shape, dtype, offset, strides = reference
        if (memory := _mapped.get(inode)) is None:
            if os.stat(path).st_ino != inode:  # noqa: PTH116
                raise FileNotFoundError(path)
            with open(path, "r+b") as file:  # noqa: PTH123
                if os.fstat(file.fileno()).st_ino != inode:
                    raise FileNotFoundError(path)
                memory = _mapped[inode] = mmap.mmap(file.fileno(), 0)
        return np.ndarray(shape, dtype, memory, offset, strides)


def dumps(value: Any) -> bytes:
    _Pickler(file := io.BytesIO(), protocol=4).dump(value)
    return file.getvalue()


def loads(data: bytes) -> Any:
    """OSError says that some of the memory has been freed meanwhile."""
    return _Unpickler(io.BytesIO(data)).load()
