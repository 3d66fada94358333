"""What is worth telling the user about the rows of a query, once all have been answered."""

from collections import Counter
from dataclasses import dataclass, field

from hisosom_cli.analysis.misfit import Misfit
from hisosom_cli.errors import listed, shown


@dataclass(frozen=True)
class Notes:
    blank: int = 0  # rows with no known cell
    first_blank: int = 0
    unseen: Counter[str] = field(default_factory=Counter)  # cells of new categories, by column
    misfit: Misfit = field(default_factory=Misfit)

    def merge(self, later: "Notes") -> "Notes":
        return Notes(
            self.blank + later.blank,
            self.first_blank if self.blank else later.first_blank,
            self.unseen + later.unseen,
            self.misfit.merge(later.misfit),
        )

    def warnings(self) -> list[str]:
        found = [
            f"{count:,} cell{'s' * (count > 1)} of {shown(name)} held a category that training did "
            "not see, and count as unknown"
            for name, count in self.unseen.items()
        ]
        if self.blank:
            found.append(
                f"no cell is known in {self.blank} of the rows, which get no answer; the first is "
                f"data row {self.first_blank + 1}"
            )
        return [*found, *filter(None, [self.misfit.warning()])]


def lacking_columns(lacking: list[str]) -> list[str]:
    """A warning for an input that has lost columns, if it has."""
    text = f"there is no {listed(lacking)}, so that counts as unknown in every row"
    return [text] * bool(lacking)
