"""Read a spilled column with PyTorch or CuPy through DLPack, and check that nothing is copied."""

import argparse
import ctypes
import importlib
import os
import sys
from pathlib import Path

ROWS = 1 << 20
CUDA = 2

# A capsule keeps the pointer to its name, so these must outlive it.
VERSIONED = b"dltensor_versioned"
LEGACY = b"dltensor"


class Column:
    """The column of `dlpack.rs`, with Python's DLPack protocol."""

    def __init__(self, path: Path, rows: int) -> None:
        self.library = ctypes.CDLL(str(path.resolve()))
        self.library.counting_new.restype = ctypes.c_void_p
        self.library.counting_export.restype = ctypes.c_void_p
        self.library.counting_address.restype = ctypes.c_uint64
        self.library.counting_spill.restype = ctypes.c_bool
        self.handle = ctypes.c_void_p(self.library.counting_new(ctypes.c_int64(rows)))
        require(bool(self.handle), "the column could not be made")

    def __dlpack_device__(self) -> tuple[int, int]:
        return CUDA, 0

    def __dlpack__(self, *, max_version: tuple[int, int] | None = None, **_: object) -> object:
        """Export it. The values are there on return, so the consumer's stream does not matter."""
        is_versioned = max_version is not None and max_version[0] >= 1
        tensor = self.library.counting_export(self.handle, ctypes.c_bool(is_versioned))
        if not tensor:
            raise BufferError("the column could not be exported")
        # With no destructor, a capsule that nobody takes leaves the column pinned.
        new_capsule = ctypes.pythonapi.PyCapsule_New
        new_capsule.restype = ctypes.py_object
        new_capsule.argtypes = [ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p]
        capsule: object = new_capsule(tensor, VERSIONED if is_versioned else LEGACY, None)
        return capsule

    def address(self) -> int:
        """Give its address on the GPU, while it is exported."""
        return int(self.library.counting_address(self.handle))

    def spill(self) -> bool:
        """Push it off the GPU, and say whether that could be done."""
        return bool(self.library.counting_spill(self.handle))


def require(condition: bool, failure: str) -> None:
    """Exit with a message unless the condition holds."""
    if not condition:
        sys.exit(f"failed: {failure}")


def main() -> None:
    """Run the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("consumer", choices=["torch", "cupy"])
    parser.add_argument("--library", type=Path, default=Path("target/debug/examples/libdlpack.so"))
    arguments = parser.parse_args()
    os.environ["PREFETCH_ALLOW_MANAGED"] = "0"
    consumer = importlib.import_module(arguments.consumer)

    column = Column(arguments.library, ROWS)
    require(column.spill(), "the column did not spill")
    tensor = consumer.from_dlpack(column)
    address = tensor.data_ptr() if arguments.consumer == "torch" else tensor.data.ptr
    require(address == column.address(), "the consumer made a copy")
    require(not column.spill(), "the column was not pinned")
    require(int(tensor.sum()) == sum(range(ROWS)), "the sum is wrong")
    del tensor
    require(column.spill(), "the column stayed pinned after its release")
    print(f"{arguments.consumer} summed {ROWS} values in place at {address:#x}, and released them")


if __name__ == "__main__":
    main()
