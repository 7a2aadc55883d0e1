"""Each run's result: as JSON, as a page for people, and as a summary for Prefect."""

from retrainer.core.report.writing import PLOTS_FOLDER, latest_result, write_report

__all__ = ["PLOTS_FOLDER", "latest_result", "write_report"]
