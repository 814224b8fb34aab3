"""What is stored of one scan, and the changes that can be made to it. Nothing here touches the disk."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from scipy.cluster.hierarchy import DisjointSet

from napari_polypcad.ct.review.marks import CONSENSUS, Mark, Time, Verdict
from napari_polypcad.storage.home import now

SHARED = ""
"""The reader of a fact that belongs to the scan, such as its tuned settings."""
SAME_STUDY = "same study as "
"""With a scan's key, the name of the shared fact that joins two scans whose files do not."""
SUCCESSOR = "now read as"
"""The shared fact of a scan whose file now gives other values: the key under which its reviews go on."""
SECONDS = "seconds"


@dataclass(frozen=True)
class Fact:
    value: Any
    """Anything that JSON can hold."""
    time: Time = ""


@dataclass(frozen=True)
class ScanRecord:
    """All that is stored of one scan. It holds no patient's name."""

    key: str
    name: str = ""
    path: str = ""
    patient: str = ""
    """A one-way hash."""
    opened: Time = ""
    examination: str | None = None
    """`Scan.study_key`: empty if the files do not say, and None if it was never recorded."""
    posture: str | None = None
    acquisition: str = ""
    """`Scan.acquisition`, by which a copy or a reformat is known."""
    marks: dict[str, dict[str, Mark]] = field(default_factory=dict)
    """By reader, then by id."""
    facts: dict[str, dict[str, Fact]] = field(default_factory=dict)
    """By reader, then by name."""

    def value(self, reader: str, name: str) -> Any:
        """Of a fact; None if there is none."""
        fact = self.facts.get(reader, {}).get(name)
        return fact.value if fact else None

    @property
    def readers(self) -> list[str]:
        """Who has given a verdict or stated a category here."""
        judging = {name for name, marks in self.marks.items() if any(m.verdict != Verdict.NONE for m in marks.values())}
        concluding = {name for name in self.facts if self.value(name, "category")}
        return sorted((judging | concluding) - {CONSENSUS, SHARED})

    @property
    def linked_keys(self) -> list[str]:
        shared = self.facts.get(SHARED, {})
        return [name.removeprefix(SAME_STUDY) for name in shared if name.startswith(SAME_STUDY) and shared[name].value]

    def with_mark(self, mark: Mark) -> "ScanRecord":
        own = {**self.marks.get(mark.reader, {}), mark.id: mark}
        return replace(self, marks={**self.marks, mark.reader: own})

    def with_fact(self, reader: str, name: str, fact: Fact) -> "ScanRecord":
        return replace(self, facts={**self.facts, reader: {**self.facts.get(reader, {}), name: fact}})


@dataclass(frozen=True)
class MarkEdit:
    """New values for some fields of one reader's mark. The others keep what any window last stored."""

    scan_key: str
    reader: str
    mark: Mark
    """What to start from if the reader has no mark of this id yet."""
    fields: dict[str, Any]
    time: str = field(default_factory=now)

    def _present(self, record: ScanRecord) -> Mark:
        return record.marks.get(self.reader, {}).get(self.mark.id, self.mark)

    def applied_to(self, record: ScanRecord) -> ScanRecord:
        return record.with_mark(self._present(record).changed(**self.fields, reader=self.reader, time=self.time))

    def reverse(self, record: ScanRecord) -> "MarkEdit":
        """The edit that takes this one back, given the record before it."""
        return replace(self, fields={name: getattr(self._present(record), name) for name in self.fields})


@dataclass(frozen=True)
class Statement:
    """A new value for a fact."""

    scan_key: str
    reader: str
    name: str
    value: Any
    time: str = field(default_factory=now)

    def applied_to(self, record: ScanRecord) -> ScanRecord:
        return record.with_fact(self.reader, self.name, Fact(self.value, self.time))


@dataclass(frozen=True)
class TimeSpent:
    """More reading time, in one phase of the reading."""

    scan_key: str
    reader: str
    phase: str
    seconds: float
    time: str = field(default_factory=now)

    def applied_to(self, record: ScanRecord) -> ScanRecord:
        spent = record.value(self.reader, SECONDS) or {}
        total = round(spent.get(self.phase, 0.0) + self.seconds, 1)
        return record.with_fact(self.reader, SECONDS, Fact({**spent, self.phase: total}, self.time))


@dataclass(frozen=True)
class Opening:
    """What a scan's files say of it. A copy that says less, such as a NIfTI of a DICOM series, takes nothing away."""

    described: ScanRecord

    @property
    def scan_key(self) -> str:
        return self.described.key

    def applied_to(self, record: ScanRecord) -> ScanRecord:
        new = self.described
        says_less = bool(record.examination and not new.examination)
        return replace(
            new,
            path=new.path or record.path,
            patient=record.patient if says_less else new.patient,
            examination=record.examination if says_less else new.examination,
            posture=new.posture or record.posture,
            marks=record.marks,
            facts=record.facts,
        )


Change = MarkEdit | Statement | TimeSpent | Opening


def applied(records: Mapping[str, ScanRecord], changes: Iterable[Change]) -> dict[str, ScanRecord]:
    """The records, by key, as they are after the changes."""
    result = dict(records)
    for change in changes:
        result[change.scan_key] = change.applied_to(result.get(change.scan_key) or ScanRecord(change.scan_key))
    return result


def linking(one: str, other: str, *, linked: bool = True) -> list[Change]:
    """The changes that put two scans, given by key, in one study; or that take that back."""
    return [Statement(one, SHARED, SAME_STUDY + other, linked), Statement(other, SHARED, SAME_STUDY + one, linked)]


def study_groups(records: Iterable[ScanRecord]) -> list[list[str]]:
    """The keys of each study's scans: those of one examination, and those that a reader joined."""
    by_key = {record.key: record for record in records if not record.value(SHARED, SUCCESSOR)}
    groups = DisjointSet(by_key)
    first_of_examination: dict[str, str] = {}
    for key, record in by_key.items():
        if record.examination:
            groups.merge(key, first_of_examination.setdefault(record.examination, key))
        for other in record.linked_keys:
            if other in by_key:
                groups.merge(key, other)
    members: dict[str, list[str]] = {}
    for key in by_key:
        members.setdefault(groups[key], []).append(key)
    return list(members.values())
