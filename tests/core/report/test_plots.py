import re
from types import SimpleNamespace
from xml.etree import ElementTree

from retrainer.core.records.verdicts import PlotData
from retrainer.core.report.plots import plots_of

LONG = ["days between the booking and the arrival", "days between the booking and the departure"]


def test_long_labels_are_written_in_full():
    shown = PlotData(classes=LONG, confusion=[[5, 1], [2, 7]], importance=dict.fromkeys(LONG, 0.1))
    judgement = SimpleNamespace(exhibits=shown, verdict=SimpleNamespace(comparisons=()))
    plots = plots_of(judgement, SimpleNamespace(trials=()))
    assert set(plots) == {"confusion", "importance"}
    for svg in plots.values():
        text = re.sub(r"\s+", " ", " ".join(ElementTree.fromstring(svg).itertext()))
        assert all(label in text for label in LONG)
