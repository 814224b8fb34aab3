"""Reviews as release 0.1.0 kept them: one state a mark, stamped with whoever touched it last."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from napari_polypcad.ct.review.marks import Mark
from napari_polypcad.ct.review.store.records import SHARED, Change, ScanRecord, Statement, applied, linking
from napari_polypcad.storage.reader_name import current_reader

_PLACEHOLDER_MM = 6.0
"""What 0.1.0 stored as the size of an added polyp."""
_WORDS = ("verdict", "reason", "caliper_mm", "shape", "comment", "partners", "not_partners")
"""The fields that are a reader's own. The others describe the place."""
_NOTHING_SAID = {name: Mark.model_fields[name].default for name in _WORDS}


def without_placeholder(mark: Mark) -> Mark:
    return mark.changed(size_mm=None) if mark.added and mark.size_mm == _PLACEHOLDER_MM else mark


def upgraded_mark(state: Mapping[str, Any]) -> Mark:
    """From one state of a mark, as JSON."""
    partners = [state["partner"]] if state.get("partner") else []
    mark = Mark.model_validate({**state, "partners": partners, "reader": state.get("reader") or current_reader()})
    return without_placeholder(mark)


def attributed(states: Iterable[Mark]) -> Iterator[Mark]:
    """Split the history of one mark among its readers: each gets what they changed, and no more.

    Yields, for each state in turn, the mark as its reader alone had made it by then.
    """
    shared = dict(_NOTHING_SAID)
    by_reader: dict[str, dict[str, Any]] = defaultdict(lambda: dict(_NOTHING_SAID))
    for state in states:
        words = {name: getattr(state, name) for name in _WORDS}
        changed = {name for name in _WORDS if words[name] != shared[name]}
        # A key sets the verdict and its reason together, and agreeing with the reader before changes neither.
        if not changed or changed & {"verdict", "reason"}:
            changed |= {"verdict", "reason"}
        own = by_reader[state.reader]
        for name in changed:
            # An undo brings back the size or comment of the reader before, under the name of the one who undid.
            is_brought_back = name in ("caliper_mm", "comment") and any(
                others[name] == words[name] for others in by_reader.values() if others is not own
            )
            own[name] = _NOTHING_SAID[name] if is_brought_back else words[name]
        shared = words
        yield state.changed(**own)


def own_part(mark: Mark, stored: ScanRecord) -> Mark:
    """An exported state, less the size, shape and comment that the store knows to be another reader's."""
    own = stored.marks.get(mark.reader, {}).get(mark.id)
    others = [marks[mark.id] for reader, marks in stored.marks.items() if reader != mark.reader and mark.id in marks]
    borrowed = [
        name
        for name in ("caliper_mm", "shape", "comment")
        if any(getattr(other, name) == getattr(mark, name) for other in others)
    ]
    return mark.changed(**{name: getattr(own, name) if own else _NOTHING_SAID[name] for name in borrowed})


def upgraded_facts(key: str, facts: Mapping[str, Any]) -> list[Change]:
    """A category goes to the reader who confirmed it. Borders and the operating point name nobody, and stay shared.

    `facts` are in the order in which they were set. Those set after the category take its time, and the others none.
    """
    changes: list[Change] = []
    since = ""
    for name, value in facts.items():
        if name == "partner":
            changes += linking(key, value)
        elif name == "category" and value:
            changes.append(Statement(key, value["reader"] or current_reader(), name, value, since := value["time"]))
        else:
            changes.append(Statement(key, SHARED, name, value, since))
    return changes


def implied_links(records: Iterable[ScanRecord]) -> list[Change]:
    """0.1.0 kept no study. Two scans were read as one if they share a confirmed category, or a pair of marks."""
    sharing: dict[object, set[str]] = defaultdict(set)
    for record in records:
        for reader in record.facts:
            if category := record.value(reader, "category"):
                sharing[category["time"], category["findings"]].add(record.key)
        for mark in itertools.chain.from_iterable(marks.values() for marks in record.marks.values()):
            for partner in mark.partners:
                sharing[record.patient, frozenset((mark.id, partner))].add(record.key)
    pairs = {pair for keys in sharing.values() for pair in itertools.combinations(sorted(keys), 2)}
    return [change for pair in sorted(pairs) for change in linking(*pair)]


def upgraded_export(reviews: Iterable[Mapping[str, Any]]) -> list[ScanRecord]:
    """An export holds only the last state of each mark, so all of that state goes to the reader whom it names."""
    records: dict[str, ScanRecord] = {}
    statements: list[Change] = []
    for review in reviews:
        record = ScanRecord(review["key"], review["name"], "", review["patient"], review["opened"])
        for state in review["marks"]:
            record = record.with_mark(upgraded_mark(state))
        records[record.key] = record
        # An export does not say which fact was set last, so none is taken to be later than the category.
        facts = sorted(review["facts"].items(), key=lambda fact: fact[0] == "category")
        statements += upgraded_facts(record.key, dict(facts))
    records = applied(records, statements)
    return list(applied(records, implied_links(records.values())).values())
