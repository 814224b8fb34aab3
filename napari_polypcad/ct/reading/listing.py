"""List the files of many folders and zips: in several processes, and only those that changed since the last time."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from napari_polypcad.ct.reading.containers import open_zip
from napari_polypcad.ct.reading.dicom.contents import IMAGE, Contents, Part, Stack
from napari_polypcad.ct.reading.names import one_way
from napari_polypcad.errors import InputError
from napari_polypcad.parallel.cores import thread_count, thread_limits
from napari_polypcad.progress import Progress
from napari_polypcad.storage.archive import reading_archive, write_archive
from napari_polypcad.storage.home import data_folder

FORMAT, FORMAT_VERSION = "polypcad listing", 1
FILES_A_BATCH = 250
_FILES_WORTH_PROCESSES = 4000  # starting one takes as long as listing about 2,000 files
_FILES_A_ZIP = 500  # a guess, for choosing between one process and several


@dataclass(frozen=True)
class Batch:
    """Files that are listed, and remembered, together: some of one folder, or all of a zip."""

    container: Path
    names: tuple[str, ...] = ()
    """Empty for a zip."""

    def __len__(self) -> int:
        return len(self.names) or _FILES_A_ZIP

    def signature(self) -> str:
        """Changes when a file is added, removed or renamed, and when the first or last is rewritten."""
        state = [str(self.container.absolute()), *self.names]
        for path in (self.container, *(self.container / name for name in {*self.names[:1], *self.names[-1:]})):
            with suppress(OSError):
                status = path.stat()
                state.append(f"{status.st_size} {status.st_mtime_ns}")
        return one_way(*sorted(state))


def _list(batch: Batch) -> Contents | InputError:
    from napari_polypcad.ct.reading.dicom.images import list_files  # pydicom is slow to import

    try:
        if batch.names:
            return list_files(batch.container, batch.names)
        with open_zip(batch.container) as archive:
            names = sorted(member.filename for member in archive.infolist() if not member.is_dir())
        return list_files(batch.container, names)
    except InputError as error:
        return error
    except OSError as error:
        return InputError(f"The path cannot be read: {error.strerror}.")


def _list_several(batches: list[Batch]) -> list[Contents | InputError]:
    return list(map(_list, batches))


def _bundles(batches: Sequence[Batch]) -> Iterator[list[Batch]]:
    """Small folders travel to a process together."""
    bundle, files = [], 0
    for batch in batches:
        bundle.append(batch)
        files += len(batch)
        if files >= FILES_A_BATCH:
            yield bundle
            bundle, files = [], 0
    if bundle:
        yield bundle


def _listed(batches: Sequence[Batch]) -> Iterator[Contents | InputError]:
    if sum(map(len, batches)) < _FILES_WORTH_PROCESSES or thread_count() == 1:
        yield from map(_list, batches)
        return
    from napari_polypcad.parallel.threads import ordered_map
    from napari_polypcad.parallel.workers import Workers

    with Workers(thread_limits(1)) as workers:
        for results in ordered_map(partial(workers.call, _list_several), _bundles(batches)):
            yield from results


def _recalled(path: Path) -> dict[str, Contents]:
    """By the signature of each batch. A file that is damaged or from another version counts as none."""
    remembered = {}
    with suppress(InputError), reading_archive(path, FORMAT, FORMAT_VERSION) as (header, arrays):
        first_row = 0
        for signature, stored in header["batches"].items() if header["by"] == version("napari-polypcad") else ():
            remembered[signature] = Contents([], [], stored["stubs"], stored["modalities"])
            for fields, folder, names in stored["parts"]:
                values: Any = [tuple(value) if isinstance(value, list) else value for value in fields]
                images = arrays["images"][first_row : first_row + len(names)]
                remembered[signature].parts.append(Part(Stack(*values), folder, names, images))
                first_row += len(names)
        return remembered
    return {}


def _remember(path: Path, listed: dict[str, Contents]) -> None:
    batches: dict[str, Any] = {}
    for signature, contents in listed.items():
        parts = [(list(vars(part.stack).values()), part.folder, part.names) for part in contents.parts]
        batches[signature] = {"parts": parts, "stubs": contents.stubs, "modalities": contents.modalities}
    images = [part.images for contents in listed.values() for part in contents.parts]
    header = {"by": version("napari-polypcad"), "batches": batches}
    with suppress(InputError):  # a read-only data folder only costs time
        write_archive(path, FORMAT, FORMAT_VERSION, header, {"images": np.concatenate([np.empty(0, IMAGE), *images])})


def _is_settled(batch: Batch, contents: Contents) -> bool:
    """Damaged and empty files may be ones that are still being copied."""
    is_growing = any((batch.container / name).stat().st_size == 0 for name in contents.stubs if batch.names)
    return not contents.damaged and not is_growing


def list_batches(batches: Sequence[Batch], progress: Progress, memory: str = "") -> dict[Batch, Contents | InputError]:
    """What each batch holds. With `memory`, a name for this search, the results are kept for its next time."""
    path = data_folder() / "listings" / f"{memory}.npz"
    signatures = {batch: batch.signature() for batch in batches} if memory else {}
    known = _recalled(path) if memory else {}
    results: dict[Batch, Contents | InputError] = {
        batch: known[signature] for batch, signature in signatures.items() if signature in known
    }
    fresh = [batch for batch in dict.fromkeys(batches) if batch not in results]
    recalled_count = len(known)
    try:
        for done, (batch, contents) in enumerate(zip(fresh, _listed(fresh), strict=True), 1):
            results[batch] = contents
            with suppress(OSError):
                if memory and isinstance(contents, Contents) and _is_settled(batch, contents):
                    known[signatures[batch]] = contents
            progress("Listing files", done / len(fresh))
    finally:  # a cancelled listing goes on from where it stopped
        if len(known) > recalled_count:
            _remember(path, {signature: known[signature] for signature in signatures.values() if signature in known})
    return results
