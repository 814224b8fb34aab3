"""Choosing a model, and retraining with the reader's verdicts."""

from datetime import datetime
from pathlib import Path

from qtpy.QtWidgets import QFileDialog, QMessageBox, QVBoxLayout, QWidget

from napari_polypcad.ct.model.scoring import SHIPPED
from napari_polypcad.ct.review import retraining
from napari_polypcad.widgets.controls import button, choice, row
from napari_polypcad.widgets.ct.state.session import Session
from napari_polypcad.widgets.jobs import Worker


def _comparison(result: retraining.Retrained) -> str:
    rows = (("Your polyps flagged", result.polyps), ("Your false positives flagged", result.false_positives))
    cells = "".join(
        f"<tr><td>{words}</td><td>{before} of {total}</td><td>{after} of {total}</td></tr>"
        for (words, total), before, after in zip(rows, result.flagged_before, result.flagged_after, strict=True)
    )
    loses = (
        "<p><b>The new model flags fewer of your polyps.</b></p>"
        if result.flagged_after[0] < result.flagged_before[0]
        else ""
    )
    return (
        f"<p>On {result.patients} patients, each left out of retraining in turn:</p>"
        f"<table cellpadding=5><tr><th></th><th>Old model</th><th>New model</th></tr>{cells}</table>{loses}"
        "<p>Only candidates with a verdict are counted. Use the new model?</p>"
    )


class ModelPanel(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session, self.worker = session, Worker(self)
        self.worker.failed.connect(session.said)
        self.question: QMessageBox | None = None
        self.models = choice((), "The model that scores candidates")
        self.models.activated.connect(self._on_choice)
        self.shipped = button("Shipped", "Return to the model that came with the plugin", lambda: self._use("default"))
        self.retrain = button(
            "Retrain with my labels",
            "Learn from all scans' verdicts, where the readers agree; you choose whether to switch",
            self._retrain,
        )
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.setSpacing(3)
        layout.addWidget(row(self.models, self.shipped, stretch=self.models))
        layout.addWidget(self.retrain)
        session.model_changed.connect(self._list_models)
        self._list_models()

    def _list_models(self) -> None:
        options = {name: f"Model: {name}" for name in SHIPPED}
        for path in retraining.own_models():
            options[str(path)] = f"Retrained {datetime.fromtimestamp(path.stat().st_mtime):%Y-%m-%d %H:%M}"
        options.setdefault(self.session.searches.model_name, Path(self.session.searches.model_name).name)
        self.models.clear()
        for which, words in {**options, "": "From a file…"}.items():
            self.models.addItem(words, which)
        self.models.setCurrentIndex(self.models.findData(self.session.searches.model_name))

    def _on_choice(self, index: int) -> None:
        self._use(
            self.models.itemData(index) or QFileDialog.getOpenFileName(self, "Open a model", filter="Models (*.npz)")[0]
        )

    def _use(self, which: str) -> None:
        if which:
            self.session.searches.use_model(which)
        self._list_models()

    def _retrain(self) -> None:
        # Always from the model beneath any earlier correction, which has seen the patients that are left out.
        base = self.session.searches.model.card.get("corrects", self.session.searches.model_name)
        self.worker.start(lambda progress: retraining.retrain(base, progress), self._ask)

    def _ask(self, result: retraining.Retrained) -> None:
        choices = QMessageBox.StandardButton
        self.question = question = QMessageBox(self)
        question.setWindowTitle("Retrained model")
        question.setText(_comparison(result))
        question.addButton(choices.Yes)
        question.addButton(choices.No)
        question.setDefaultButton(choices.No)

        def answered() -> None:
            if question.clickedButton() is question.button(choices.Yes):
                self.worker.start(lambda progress: str(retraining.keep_model(result.model)), self._use)

        question.finished.connect(answered)
        question.open()
