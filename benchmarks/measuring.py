"""Time whole processes, and make the models that they read.

A child's peak memory starts at its parent's, so this process imports nothing large and makes no model itself.
"""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

Command = Sequence[str | Path]
ROOT = Path(__file__).parent.parent
CIRCLECONV = str(Path(sys.executable).with_name("circleconv"))


class Cost(NamedTuple):
    seconds: float
    mebibytes: float

    def __str__(self) -> str:
        duration = f"{self.seconds * 1000:.0f} ms" if self.seconds < 1 else f"{self.seconds:.2f} s"
        return f"{duration}, {self.mebibytes:,.0f} MiB"


class Row(NamedTuple):
    """A line of the table. One with no target is there for comparison."""

    work: str
    ours: Cost | str
    other: str
    result: str
    target: str = ""
    is_met: bool | None = None


class CommandFailed(Exception):
    pass


@dataclass
class Bench:
    models: Path
    # Emptied before each run, so that no command pays for replacing an old output.
    out: Path
    one_tools: Path | None
    use_cpu_time: bool
    with_tensorflow: bool

    def model(self, name: str, maker: str, *arguments: object) -> Path:
        """The path of a model, which `module.function` makes unless it is there already."""
        path = self.models / name
        if not path.exists():
            print(f"making {name}", file=sys.stderr)
            unfinished = path.with_name(f"unfinished-{name}")
            self.once(call(maker, unfinished, *arguments))
            unfinished.rename(path)
            os.sync()
        return path

    def tool(self, name: str) -> Path | None:
        return self.one_tools / name if self.one_tools and (self.one_tools / name).exists() else None

    def convert(self, source: Path, *options: str) -> Command:
        return [CIRCLECONV, "convert", source, "-o", self.out / "model.circle", *options]

    def measure(self, *commands: Command, runs: int = 5, once_from: float = 3) -> list[Cost]:
        """The best run of each command. They take turns, and one that takes `once_from` seconds runs only once."""
        costs = [[self.once(command)] for command in commands]
        for _ in range(runs - 1):
            for command, earlier in zip(commands, costs, strict=True):
                if earlier[0].seconds < once_from:
                    earlier.append(self.once(command))
        return [min(all_runs) for all_runs in costs]

    def once(self, command: Command) -> Cost:
        shutil.rmtree(self.out, ignore_errors=True)
        self.out.mkdir()
        with tempfile.TemporaryFile() as log:
            start = time.perf_counter()
            process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=log, cwd=ROOT)
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
            process.returncode = os.waitstatus_to_exitcode(status)
            if process.returncode:
                log.seek(0)
                cause = log.read().decode(errors="replace")[-1000:]
                raise CommandFailed(f"{' '.join(map(str, command))} ended with {process.returncode}:\n{cause}")
        peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return Cost(usage.ru_utime + usage.ru_stime if self.use_cpu_time else seconds, peak_bytes / (1 << 20))


def call(function: str, *arguments: object) -> Command:
    """A command that calls `module.function` of this package."""
    module, name = function.split(".")
    values = [str(argument) if isinstance(argument, Path) else argument for argument in arguments]
    return [sys.executable, "-c", f"from benchmarks.{module} import {name}; {name}(*{values!r})"]


def faster(work: str, ours: Cost, name: str, other: Cost, times: float | None = None) -> Row:
    ratio = other.seconds / ours.seconds
    result = f"{ratio:.1f} times faster" if ratio >= 1 else f"{1 / ratio:.1f} times slower"
    if times is None:
        return Row(work, ours, f"{name}: {other}", result)
    return Row(work, ours, f"{name}: {other}", result, f"at least {times:g}", ratio >= times)


def within(work: str, ours: Cost, name: str, other: Cost, times: float) -> Row:
    ratio = ours.seconds / other.seconds
    return Row(work, ours, f"{name}: {other}", f"{ratio:.2f} times as long", f"at most {times:g}", ratio <= times)
