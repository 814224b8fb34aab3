"""Who is reading and what they see; and the table of disagreements, in which a consensus is set."""

import html
from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtGui import QColor, QIcon, QPixmap
from qtpy.QtWidgets import QDialog, QDoubleSpinBox, QPushButton, QTreeWidget, QTreeWidgetItem, QVBoxLayout, QWidget
from superqt.utils import signals_blocked

from napari_polypcad.ct.review.consensus import Comparison, compare, settling
from napari_polypcad.ct.review.lesions import Lesion
from napari_polypcad.ct.review.marks import VERDICT_RGB, Verdict
from napari_polypcad.widgets.controls import button, check_box, choice, row, text_label
from napari_polypcad.widgets.ct.state.session import Session

_SETTLINGS = {Verdict.POLYP: "Polyp", Verdict.FALSE: "False", Verdict.UNSURE: "Unsure", Verdict.NONE: "Clear"}
_LARGEST_SIZE_MM = 300
_SWATCH_PX = 10


def _word(lesion: Lesion | None, verdict: Verdict) -> str:
    if lesion is None or verdict == Verdict.NONE:
        return "no verdict"
    reasons = [each.mark.reason for each in lesion.sightings if each.mark.reason and verdict == Verdict.FALSE]
    size = [f"{lesion.size_mm:.1f} mm"] if lesion.size_source == "caliper" else []
    confidence = [f"confidence {lesion.confidence}"] if lesion.confidence else []
    comments = [f"“{each.mark.comment}”" for each in lesion.sightings if each.mark.comment]
    return ", ".join([verdict, *reasons[:1], *size, *confidence, *comments])


def _swatch(verdict: Verdict) -> QIcon:
    swatch = QPixmap(_SWATCH_PX, _SWATCH_PX)
    swatch.fill(QColor(*VERDICT_RGB[verdict]))
    return QIcon(swatch)


class ReadersDialog(QDialog):
    @classmethod
    def opened(cls, parent: QWidget, session: Session) -> "ReadersDialog":
        """The window's one such dialog, in front."""
        window = parent.window() or parent
        dialog = window.findChild(cls)
        if dialog is None or dialog.session is not session or not dialog.isVisible():
            dialog = cls(parent, session)
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.show()
        dialog.raise_()
        return dialog

    def __init__(self, parent: QWidget, session: Session) -> None:
        super().__init__(parent)
        self.setWindowTitle("Readers")
        self.resize(720, 400)
        self.session, readers = session, session.readers
        self.comparisons: list[Comparison] = []
        self.name = choice((), "The name under which your work is stored. Type one, or choose one who has read this.")
        self.name.setEditable(True)
        self.name.setCompleter(None)
        self.name.textActivated.connect(readers.set_name)
        if field := self.name.lineEdit():
            field.editingFinished.connect(lambda: readers.set_name(self.name.currentText()))
        self.second_reader = check_box(
            "Hide the detector's marks until I have searched a new study myself",
            "The detector as second reader. What you find before and after its marks are shown is recorded.",
            readers.set_second_reader,
        )
        self.others = check_box(
            "Show the other readers' verdicts", "Here, and in the list of marks", readers.show_others
        )
        self.everything = check_box("Also where all agree", "List every judged lesion", lambda _: self._show())
        self.table, self.status = QTreeWidget(), text_label()
        self.table.setRootIsDecorated(False)
        self.table.header().setStretchLastSection(False)  # type: ignore[union-attr]
        self.table.setToolTip("Choose a lesion to go to it")
        self.table.itemClicked.connect(self._go_to_chosen)
        self.table.currentItemChanged.connect(self._go_to_chosen)
        self.size_mm = QDoubleSpinBox()
        self.size_mm.setRange(0, _LARGEST_SIZE_MM)
        self.size_mm.setDecimals(1)
        self.size_mm.setStyleSheet("min-width: 130px;")
        self.size_mm.setSuffix(" mm")
        self.size_mm.setSpecialValueText("Readers' size")
        self.size_mm.setToolTip("The size agreed on. By default it is the median of the readers' calipers.")
        self.settle_buttons = {
            verdict: button(text, "Set the consensus; nobody's own verdict changes", partial(self.settle, verdict))
            for verdict, text in _SETTLINGS.items()
        }
        self.settling = row(
            label := text_label("Consensus:"), self.size_mm, *self.settle_buttons.values(), stretch=label
        )
        layout = QVBoxLayout(self)
        for part in (
            row(text_label("Your name"), self.name, stretch=self.name),
            self.second_reader,
            row(self.others, self.everything),
            self.table,
            self.status,
            self.settling,
        ):
            layout.addWidget(part, int(part is self.table))
        for control in self.findChildren(QPushButton):
            control.setAutoDefault(False)  # Enter in the name must not set a consensus
        session.rows_changed.connect(self._show)
        readers.changed.connect(self._show_choices)
        self._show_choices()
        self._show()

    def _show_choices(self) -> None:
        readers = self.session.readers
        with signals_blocked(self.name), signals_blocked(self.second_reader), signals_blocked(self.others):
            self.name.clear()
            self.name.addItems([readers.name, *readers.others])
            self.second_reader.setChecked(readers.is_second_reader)
            self.others.setChecked(not readers.others_hidden)

    @property
    def _chosen(self) -> Comparison | None:
        index = self.table.indexOfTopLevelItem(self.table.currentItem())
        return self.comparisons[index] if index >= 0 else None

    def _show(self) -> None:
        study, readers, chosen = self.session.study, self.session.readers, self._chosen
        judged = []
        if study and not readers.others_hidden:
            judged = [each for each in compare(study) if each.by_reader or each.consensus]
        disputed = [each for each in judged if each.is_disputed]
        shown = (
            judged if self.everything.isChecked() else [each for each in judged if each.is_disputed or each.consensus]
        )
        self.comparisons = sorted(shown, key=lambda each: -(each.score or 0))
        with signals_blocked(self.table):
            self.table.clear()
            self.table.setColumnCount(0)
            self.table.setHeaderLabels(["Lesion", *(study.readers if study and judged else ()), "Consensus"])
            for comparison in self.comparisons:
                item = self._item(comparison)
                if chosen and _places(chosen) & _places(comparison):
                    self.table.setCurrentItem(item)
            for column in range(self.table.columnCount()):
                self.table.resizeColumnToContents(column)
                self.table.setColumnWidth(column, min(self.table.columnWidth(column) + 12, self.width() // 3))
        self.others.setEnabled(not readers.marks_hidden)
        self.settling.setEnabled(self._chosen is not None)
        self.status.setText(self._status(disputed))

    def _status(self, disputed: list[Comparison]) -> str:
        readers = self.session.readers
        if readers.marks_hidden:
            return "The other readers' verdicts stay hidden until you end your own search."
        if not readers.others:
            return (
                "Nobody else has read this study here. Reviews from another computer come in by Past reviews › Import."
            )
        if readers.others_hidden:
            return "The other readers' verdicts are hidden."
        return (
            f"{len(disputed)} disagreement(s), {sum(each.consensus is None for each in disputed)} without a consensus."
        )

    def _item(self, comparison: Comparison) -> QTreeWidgetItem:
        where = " and ".join(f"{each.position.label} {each.row.name}" for each in comparison.sightings)
        size = f"{comparison.size_mm:.0f} mm" if comparison.size_mm else ""
        item = QTreeWidgetItem(self.table, [", ".join(filter(None, [size, comparison.segment, where]))])
        words = [(comparison.by_reader.get(reader), verdict) for reader, verdict in comparison.verdicts.items()]
        if consensus := comparison.consensus:
            words.append((consensus, consensus.verdict))
        for column, (lesion, verdict) in enumerate(words, 1):
            item.setText(column, _word(lesion, verdict))
            item.setToolTip(column, f"<p>{html.escape(item.text(column))}</p>")
            item.setIcon(column, _swatch(verdict))
        return item

    def _go_to_chosen(self) -> None:
        self.settling.setEnabled(self._chosen is not None)
        self.size_mm.setValue(0)
        if chosen := self._chosen:
            open_ones = [each.row for each in chosen.sightings if self.session.scan_of(each.row)]
            here = [each for each in open_ones if self.session.scan_of(each) is self.session.active]
            self.session.selection.visit(next(iter(here or open_ones), None))

    def settle(self, verdict: Verdict) -> None:
        if chosen := self._chosen:
            self.session.verdicts.apply(
                settling(chosen, verdict, self.session.readers.name, self.size_mm.value() or None)
            )


def _places(comparison: Comparison) -> set[tuple[str, str]]:
    return {sighting.row.key for place in comparison.places for sighting in place}
