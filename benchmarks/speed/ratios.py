"""A measured ratio, beside its target."""

from dataclasses import dataclass

from benchmarks.speed.costs import Cost


@dataclass(frozen=True)
class Ratio:
    name: str
    value: float
    least: float = 0
    most: float = float("inf")
    aside: str = ""

    @property
    def met(self) -> bool:
        return self.least <= self.value <= self.most

    def __str__(self) -> str:
        target = f"at least {self.least}" if self.least else f"at most {self.most}" * (self.most < 1e9)
        verdict = f" ({target}: {'met' if self.met else 'MISSED'})" if target else ""
        return f"{self.name}: {self.value:.2f}{verdict}{self.aside}"


def cpu(name: str, one: Cost, other: Cost, least: float = 0, most: float = float("inf")) -> Ratio:
    memory = f", memory {one.megabytes / other.megabytes:.2f}" if one.megabytes and other.megabytes else ""
    return Ratio(
        f"{name}, CPU", one.cpu / other.cpu, least, most, f"; wall {one.wall / other.wall:.2f}{memory}"
    )


def wall(name: str, one: Cost, other: Cost, most: float) -> Ratio:
    return Ratio(f"{name}, wall", one.wall / other.wall, most=most, aside=f"; CPU {one.cpu / other.cpu:.2f}")
