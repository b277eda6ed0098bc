"""What the manager holds, and has moved."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import timedelta

from ._runtime import current


@dataclass(frozen=True)
class Stats:
    """What is held in each tier, and has moved between them. `print` shows it as a table.

    Bytes to the device and the host are those on the link. `compressed_bytes` is the data that is
    compressed on the device, and `compressed_size_bytes` what that takes; `spilled_compressed_*`
    are the same off the device. `pool_*` are the driver's own account of the device memory. Times
    need `CUDF_SPILL_STATS=1`.
    """

    device_bytes: int
    peak_device_bytes: int
    host_bytes: int
    peak_host_bytes: int
    disk_bytes: int
    peak_disk_bytes: int
    to_device_bytes: int
    to_host_bytes: int
    to_disk_bytes: int
    from_disk_bytes: int
    decompressed_bytes: int
    compressed_bytes: int
    compressed_size_bytes: int
    spilled_compressed_bytes: int
    spilled_compressed_size_bytes: int
    pageable_bytes: int
    waiting_threads: int
    pool_peak_used_bytes: int | None
    pool_peak_reserved_bytes: int | None
    to_device_time: timedelta | None
    to_host_time: timedelta | None
    to_disk_time: timedelta | None
    from_disk_time: timedelta | None
    _table: str = field(repr=False, compare=False)

    def __str__(self) -> str:
        return self._table


def stats() -> Stats:
    """Give what is held now, and what has moved so far."""
    figures, table = current().manager.stats()
    return Stats(**figures, _table=table)
