"""Says where a job's time and memory went."""

from __future__ import annotations

import html
import json
import os
import pathlib
import stat
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from typing import Any

from . import _native
from ._runtime import Path, current


@dataclass(frozen=True)
class Finding:
    """Something that cost time or memory, and what to change."""

    id: str
    cost: str
    message: str
    fix: str


@dataclass(frozen=True, repr=False)
class Report:
    """The report of `prefetch report`. A notebook shows its page.

    Attributes:
        findings: What to change, with the most time lost first.
        figures: All of it, as `prefetch report --json` has it.
        html: Its page, which needs no other file.
    """

    findings: list[Finding]
    figures: dict[str, Any]
    html: str = field(compare=False)

    def save(self, path: Path) -> None:
        """Write its page to a file."""
        with open(path, "w", encoding="utf-8") as file:
            file.write(self.html)

    def __repr__(self) -> str:
        sites = [
            f"{it['site']}: {it['launches']} calls, {it['kernel_seconds']:.3g} s in kernels and "
            f"{it['stall_seconds']:.3g} s waiting for data"
            for it in self.figures["sites"]
        ]
        findings = [f"{it.id}: {it.cost}\n  {it.message}\n  Fix: {it.fix}" for it in self.findings]
        return "\n".join([*self.figures["notes"], *sites, *(findings or ["Findings: none"])])

    def _repr_html_(self) -> str:
        return _frame(self.html)


def report(path: Path | None = None) -> Report:
    """Read a trace or an nsys capture, and rank what cost time.

    Args:
        path: The file, or a folder that has a trace for each worker of a cluster. By default it is
            this process's own trace so far, which takes `configure(trace=...)` or `PREFETCH_TRACE`.
    """
    if path is None:
        runtime = current()
        runtime.manager.flush_trace()
        if not (path := runtime.settings.get("trace") or os.environ.get("PREFETCH_TRACE")):
            raise RuntimeError('nothing is traced; begin with configure(trace="job.jsonl")')
    if stat.S_ISDIR(os.stat(path).st_mode):
        traces = sorted(pathlib.Path(path).glob("*.jsonl"))
        if not traces:
            raise FileNotFoundError(f"{os.fspath(path)} has no .jsonl trace")
        return _join({trace.stem: report(trace) for trace in traces})
    text, page, costs = _native.read_report(path)
    figures = json.loads(text)
    findings = [
        Finding(it["id"], cost, it["message"], it["fix"])
        for it, cost in zip(figures["findings"], costs, strict=True)
    ]
    return Report(findings, figures, page)


def _join(workers: dict[str, Report]) -> Report:
    """Add up the sites. Each worker has a budget and a link of its own, and so its own findings."""
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for part in workers.values():
        for site in part.figures["sites"]:
            totals[site["site"]].update(
                {k: v for k, v in site.items() if isinstance(v, int | float)}
            )
    sites: list[dict[str, Any]] = [{"site": name, **sums} for name, sums in totals.items()]
    sites.sort(key=lambda it: -it["kernel_seconds"] - it["stall_seconds"])
    figures = {
        "sites": sites,
        "notes": sorted({note for part in workers.values() for note in part.figures["notes"]}),
        "workers": {name: part.figures for name, part in workers.items()},
    }
    findings = [
        replace(finding, message=f"{name}: {finding.message}")
        for name, part in workers.items()
        for finding in part.findings
    ]
    summary = html.escape(repr(Report(findings, figures, "")))
    pages = [f"<h2>{html.escape(name)}</h2>{_frame(it.html)}" for name, it in workers.items()]
    start = f'<!doctype html><meta charset="utf-8"><title>Workers</title><pre>{summary}</pre>'
    return Report(findings, figures, start + "".join(pages))


def _frame(page: str) -> str:
    """Keep a page's styles out of the one that shows it."""
    style = "width: 100%; height: 50em; border: 0"
    return f'<iframe sandbox style="{style}" srcdoc="{html.escape(page)}"></iframe>'
