"""Choosing a model, and adapting the shipped one to the readers' labels."""

from html import escape
from pathlib import Path
from typing import TYPE_CHECKING

from qtpy.QtWidgets import QFileDialog, QMessageBox, QVBoxLayout, QWidget

from napari_polypcad.endoscopy.classifier import SHIPPED, load_model
from napari_polypcad.endoscopy.review.training import keep_model, own_models, reviewed_entries
from napari_polypcad.errors import InputError
from napari_polypcad.progress import Progress
from napari_polypcad.widgets.controls import button, choice, row, text_label
from napari_polypcad.widgets.endoscopy.state.opening import Opener
from napari_polypcad.widgets.jobs import Worker

if TYPE_CHECKING:
    from napari_polypcad.endoscopy.learning.adapting import Adaptation


def _retrained(base: str, progress: Progress) -> "Adaptation":
    from napari_polypcad.endoscopy.learning.adapting import adapt  # scikit-learn takes a second to load

    if not (entries := reviewed_entries()):
        raise InputError("No polyp has been labelled yet, so there is nothing to learn from.")
    return adapt(entries, load_model(base), progress)


def _comparison(result: "Adaptation") -> str:
    def cell(value: float | None) -> str:
        return "<td>–</td>" if value is None else f"<td>{value:.2f}</td>"

    rows = (f"<tr><td>{escape(name)}</td>{cell(old)}{cell(result.new[name])}</tr>" for name, old in result.old.items())
    return (
        f"<p>On your {result.polyps} polyps in {result.groups} groups, each left out of retraining in turn:</p>"
        f"<table cellpadding=5><tr><th></th><th>Shipped model</th><th>New model</th></tr>{''.join(rows)}</table>"
        + "".join(f"<p>{escape(note)}</p>" for note in result.notes)
        + "<p>Use the new model?</p>"
    )


class ModelPanel(QWidget):
    def __init__(self, opener: Opener) -> None:
        super().__init__()
        self.opener, self.session, self.worker = opener, opener.session, Worker(self)
        self.question: QMessageBox | None = None
        self._own: list[Path] = []
        self.models = choice(
            (),
            "default: NSCT, GFD and learned features. paper: NSCT and GFD, ranked, with an MLP.\n"
            "Or a classifier (.npz) or outline network (.onnx) that you trained.",
        )
        self.outliner = text_label()
        self.retrain = button(
            "Retrain with my labels",
            "Adapt the shipped classifier to all labels on which the readers agree; you choose whether to switch",
            self._retrain,
        )
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(4)
        for part in (row(text_label("Model"), self.models, stretch=self.models), self.outliner, self.retrain):
            layout.addWidget(part)
        self.worker.failed.connect(self.session.said)
        self.models.activated.connect(self._on_choice)
        opener.remembered.connect(self._list)
        opener.worker.failed.connect(self._list)
        opener.files.submit(own_models, self._take_own)

    def _take_own(self, paths: list[Path]) -> None:
        self._own = paths
        self._list()

    def _list(self) -> None:
        chosen = self.opener.preferences.classifier
        options = {name: name for name in SHIPPED}
        options |= {str(path.resolve()): path.stem.replace("endoscopy-", "retrained ") for path in self._own}
        options.setdefault(chosen, Path(chosen).name)
        options[""] = "from a file…"
        if list(options) != [self.models.itemData(line) for line in range(self.models.count())]:
            self.models.clear()
            for which, words in options.items():
                self.models.addItem(words, which)
        self.models.setCurrentIndex(self.models.findData(chosen))
        self.outliner.setText(f"Outlines by {self.opener.outliner_name}")
        self.outliner.setVisible(bool(self.opener.outliner_name))

    def _on_choice(self, line: int) -> None:
        kinds = "Models (*.npz *.onnx)"
        if which := self.models.itemData(line) or QFileDialog.getOpenFileName(self, "Open a model", filter=kinds)[0]:
            self.opener.use_model(which)
        else:
            self._list()

    def _retrain(self) -> None:
        """Always from a shipped model, since an adapted one has seen the groups that are left out."""
        chosen, saver = self.opener.preferences.classifier, self.session.saver
        base = chosen if chosen in SHIPPED else SHIPPED[0]

        def start(_: None) -> None:
            self.worker.start(lambda progress: _retrained(base, progress), self._ask)

        self.session.finishing.emit()
        saver.labels.submit(lambda: None, lambda _: saver.pictures.submit(lambda: None, start))

    def _ask(self, result: "Adaptation") -> None:
        choices = QMessageBox.StandardButton
        self.question = question = QMessageBox(self)
        question.setWindowTitle("Retrained model")
        question.setText(_comparison(result))
        question.addButton(choices.Yes)
        question.addButton(choices.No)
        question.setDefaultButton(choices.No)

        def use(path: Path) -> None:
            self._own.append(path)
            self.opener.use_model(path)

        def answered() -> None:
            if question.clickedButton() is question.button(choices.Yes):
                self.worker.start(lambda _: keep_model(result.model), use)

        question.finished.connect(answered)
        question.open()
