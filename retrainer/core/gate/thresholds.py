"""Every threshold of the gate and of "has degraded" that no spec key sets. docs/promotion.md lists them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Thresholds:
    # Without promote.min_improvement: in points of a score that is at most 1, and as a share of a loss.
    min_improvement: float = 0.002
    # A routine challenger is refused if it surely has this much more loss.
    much_worse: float = 0.02
    # A first model is judged once, so it needs less than a challenger that may come every week.
    first_confidence: float = 0.95
    # With fewer independent rows, an interval is not trusted.
    min_groups: int = 10
    max_slices: int = 50
    # After a rollback that blames the data, data counts as other once its rows differ by this share.
    other_data: float = 0.1
    # A model in service has degraded if its skill falls by this share, or leaves the spread of its record.
    large_fall: float = 0.35
    # A fall within the spread of a steady record is at least this.
    least_fall: float = 0.1
    # Or if what its skill lacks of perfection grows this many times, which doubles an RMSE.
    error_growth: float = 4
    # How many earlier periods make a record, and how many of the last ones say what is usual.
    min_periods: int = 3
    max_periods: int = 12
    # The fewest rows that a score or a label test needs.
    min_rows: int = 20


THRESHOLDS = Thresholds()
