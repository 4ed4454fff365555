"""Find the models of a batch and give each its output, before any work is done."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple, get_args

from converter.api.batching.model_files import external_weights, is_special
from converter.api.converting import check_plan, convert
from converter.api.load_options import check_options
from converter.api.saving import IoOrder, output_format
from converter.api.stages import Plan
from converter.errors import Finding, OptionError
from converter.formats.model_files import companion_files, is_graph_model, is_saved_model
from converter.formats.source import file_error
from converter.targets import named_targets

# In a folder, the suffix says whether a file is a model. Its content still says which kind.
MODEL_SUFFIXES = (".tflite", ".lite", ".circle", ".pb", ".pbtxt", ".meta", ".recipe", ".keras", ".h5", ".hdf5")
STATE_FILE = ".circleconv-state.json"
_BYTES_PER_COST = 20_000
_TENSORFLOW_COST = 5_000


class BatchJob(NamedTuple):
    """A file or folder with options of its own. `dest` is relative to the batch's output folder."""

    source: str | os.PathLike[str]
    dest: str | os.PathLike[str] | None = None
    options: Mapping[str, Any] = {}


class Task(NamedTuple):
    source: str
    dest: str
    # `dest` within the output folder.
    name: str
    options: dict[str, Any]
    # Roughly in milliseconds.
    cost: int
    # A pipe that was named as a source is read, but one that lies in a folder has nobody to write to it.
    is_named: bool = True

    def companions(self) -> list[str]:
        return companion_files(self.source, self.options.get("checkpoint"))


def plan(
    sources: Iterable[str | os.PathLike[str] | BatchJob],
    out_dir: str,
    options: Mapping[str, Any],
    also_written: Mapping[str, str],
    also_read: Iterable[str],
) -> list[Task]:
    """A model that a job names is not converted again for being in a folder that is also given.

    `also_written` has the paths of the report and the state file, by the words for them.
    """
    _check_options(options)
    places = _Places()
    tasks: dict[tuple[str, str], Task] = {}
    in_folders: list[Task] = []
    named_by_jobs: set[str] = set()
    clashes = []
    for given in sources:
        job = given if isinstance(given, BatchJob) else BatchJob(given)
        merged = {**options, **job.options}
        if job.options:
            _check_options(merged)
        source = os.fspath(job.source)
        is_folder = os.path.isdir(source)
        if is_folder and not is_saved_model(source):
            in_folders += _folder_tasks(source, job.dest or "", out_dir, merged)
            continue
        name = os.path.basename(os.path.abspath(source))
        name = _inside(job.dest) if job.dest else _output_name(name, is_folder, merged)
        task = _task(source, is_folder, name, out_dir, merged)
        if tasks.setdefault((places[source], places[task.dest]), task).options != merged:
            clashes.append(_clash(f"{source!r} is written to {task.dest!r} twice, with different options"))
        if job is given:
            named_by_jobs.add(places[source])
    own_outputs = []
    for task in in_folders:
        ends = places[task.source], places[task.dest]
        if ends[0] == ends[1]:
            own_outputs.append(task.source)
        elif ends[0] not in named_by_jobs:
            tasks.setdefault(ends, task._replace(is_named=False))
    # Where the output folder is a source folder, a model's output came from an earlier run. Other files there stay.
    outputs = {dest for _, dest in tasks}
    kept = [*also_read, *(path for path in own_outputs if places[path] not in outputs)]
    if clashes := clashes + list(_clashes(list(tasks.values()), also_written, kept, places)):
        raise OptionError(clashes)
    if not tasks:
        raise OptionError.of("option", "no models were found", f"in a folder, they end in {' '.join(MODEL_SUFFIXES)}")
    return list(tasks.values())


def _check_options(options: Mapping[str, Any]) -> None:
    """What would be wrong for any model is raised before a folder is made."""
    own = dict(convert.__wrapped__.__kwdefaults__)  # type: ignore[attr-defined]
    del own["explain"]  # It would be called in a worker.
    check_options({name: given for name, given in options.items() if name not in own})  # type: ignore[arg-type]
    rewriting = {name: options[name] for name in options.keys() & Plan._fields}
    format_name = output_format("", options.get("format") or "circle")
    check_plan(Plan(format_name, named_targets(options.get("target")), **rewriting))
    if (order := options.get("io_order", "file")) not in get_args(IoOrder):
        raise OptionError.of("option", f"io_order must be 'signature' or 'file', not {order!r}")


class _Places(dict[str, str]):
    """One spelling for each path. Links to folders are resolved, once for each folder."""

    def __init__(self) -> None:
        self._folders: dict[str, str] = {}
        self.is_link = cache(os.path.islink)

    def __missing__(self, path: str) -> str:
        folder, name = os.path.split(path.rstrip(os.sep))
        if folder not in self._folders:
            self._folders[folder] = folder if "\0" in folder else os.path.realpath(folder)
        place = f"{self._folders[folder]}{os.sep}{name}"
        self[path] = place.casefold() if sys.platform in ("darwin", "win32") else place
        return self[path]

    def target(self, path: str) -> str:
        """The file that reading or writing the path reaches, since a link is written through."""
        return self[os.path.realpath(path) if self.is_link(path) else path]


def _clash(message: str) -> Finding:
    return Finding("output-clash", message, remedy="rename one, or give it a `dest` in a manifest")


def _clashes(tasks: list[Task], also_written: Mapping[str, str], kept: list[str], places: _Places) -> Iterator[Finding]:
    sources = [task.source for task in tasks]
    read = [*kept, *sources, *(path for task in tasks for path in task.companions())]
    # Looking for weights is slow. They lie in their model's folder, where only a report or a link is likely to hit one.
    links = [path for path in (*also_written.values(), *(task.dest for task in tasks)) if places.is_link(path)]
    reports = [path for path in also_written.values() if not path.endswith(STATE_FILE)]
    if hit := [os.path.realpath(path) for path in links + reports if os.path.isfile(path)]:
        for source in sources:
            if any(path.startswith(os.path.dirname(places[source]) + os.sep) for path in hit):
                read += external_weights(source)
    readers = {places.target(path): path for path in read}
    writers: dict[str, str] = {}
    for what, path in [*((f"the output of {task.source!r}", task.dest) for task in tasks), *also_written.items()]:
        target = places.target(path)
        if target in readers:
            yield _clash(f"{what} would replace the source {readers[target]!r}")
        elif target in writers:
            yield _clash(f"{writers[target]} and {what} would both be written to {path!r}")
        elif path.endswith(STATE_FILE) and is_special(path):
            yield Finding("output-clash", f"{path!r} is a pipe or a device", remedy="remove it")
        writers[target] = what


def _inside(dest: str | os.PathLike[str]) -> str:
    name = os.path.normpath(dest)
    if os.path.isabs(name) or os.path.splitdrive(name)[0] or name.split(os.sep)[0] == os.pardir:
        raise OptionError.of("option", f"the dest {os.fspath(dest)!r} is not a path within the output folder")
    return "" if name == os.curdir else name


def _is_model_file(path: str) -> bool:
    return path.lower().endswith(MODEL_SUFFIXES) or is_graph_model(path)


def _output_name(name: str, is_folder: bool, options: Mapping[str, Any]) -> str:
    if name.lower().endswith((*MODEL_SUFFIXES, ".json")) and not is_folder:
        name = name.rpartition(".")[0]
    return f"{name}.{output_format(name, options.get('format') or 'circle')}"


def _task(source: str, is_folder: bool, name: str, out_dir: str, options: dict[str, Any]) -> Task:
    try:
        is_slow = source.lower().endswith((".keras", ".h5", ".hdf5"))
        cost = _TENSORFLOW_COST if is_slow else 1 + os.path.getsize(source) // _BYTES_PER_COST
    except (OSError, ValueError):
        cost = 1  # Converting it will say what is wrong.
    return Task(source, os.path.join(out_dir, name), name, options, cost)


def _folder_tasks(top: str, dest: str | os.PathLike[str], out_dir: str, options: dict[str, Any]) -> Iterator[Task]:
    """Hidden files and the output folder are left out. Links are followed, though not in circles."""
    pending = [(top, _inside(dest), {os.path.realpath(top), os.path.realpath(out_dir)})]
    for folder, prefix, barred in pending:
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            raise file_error("list", folder, error) from None
        for entry in entries:
            if entry.name.startswith("."):
                continue
            name = os.path.join(prefix, entry.name)
            is_folder = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
            if is_saved_model(entry.path) if is_folder else _is_model_file(entry.path):
                yield _task(entry.path, is_folder, _output_name(name, is_folder, options), out_dir, options)
            elif is_folder and (real := os.path.realpath(entry.path)) not in barred:
                pending.append((entry.path, name, barred | {real}))
