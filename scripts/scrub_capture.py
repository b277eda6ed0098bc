#!/usr/bin/env python3
"""Copy what `prefetch report` reads out of an nsys SQLite export, to make a test fixture.

An export also holds the machine's name, paths, environment and processes. Only what is listed
here is copied, so none of those are.
"""

import argparse
import sqlite3
from pathlib import Path

KERNELS = "CUPTI_ACTIVITY_KIND_KERNEL"
# Whole tables, and which of their rows.
ROWS = {
    KERNELS: "true",
    "CUPTI_ACTIVITY_KIND_MEMCPY": "true",
    "CUPTI_ACTIVITY_KIND_RUNTIME": f"correlationId IN (SELECT correlationId FROM main.{KERNELS})",
    "CUDA_GPU_MEMORY_USAGE_EVENTS": "name IS NULL",
    "NVTX_EVENTS": "text LIKE 'launch %'",
    "StringIds": f"id IN (SELECT shortName FROM main.{KERNELS})",
}


def main() -> None:
    """Run the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("export", type=Path)
    parser.add_argument("fixture", type=Path)
    arguments = parser.parse_args()

    arguments.fixture.unlink(missing_ok=True)
    fixture = sqlite3.connect(arguments.fixture, isolation_level=None)
    fixture.execute("ATTACH ? AS export", [str(arguments.export.resolve(strict=True))])
    schemas = dict(fixture.execute("SELECT name, sql FROM export.sqlite_master"))
    for table, wanted in ROWS.items():
        if table in schemas:
            fixture.execute(schemas[table])
            fixture.execute(f"INSERT INTO main.{table} SELECT * FROM export.{table} WHERE {wanted}")
    fixture.execute("CREATE TABLE TARGET_INFO_GPU AS SELECT id, name FROM export.TARGET_INFO_GPU")


if __name__ == "__main__":
    main()
