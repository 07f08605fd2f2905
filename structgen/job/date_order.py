"""Whether a row's dates have the day or the month first."""

from collections.abc import Mapping
from functools import cached_property

from structgen.job.job import Job
from structgen.tables import Table
from structgen.values import Order, date_orders, settle_order


class DateOrder:
    """The recipe's `date_order`, else that of the row's own dates, else that of the table's if they agree.

    Only the cells that the job reads count. Of a table that can be read only once, only the rows so far do.
    """

    def __init__(self, job: Job, table: Table | None = None) -> None:
        self._job, self._table = job, table
        self._given: Order | None = job.recipe.date_order
        self._so_far: set[Order] = set()

    def of(self, cells: Mapping[str, str], needed: bool = True) -> Order | None:
        """`needed` is whether the row has a date that can be read both ways. Only then is the table searched."""
        if self._given:
            return self._given
        own = _orders(cells)
        self._so_far |= own
        if not needed:
            return None
        if own or not self._table:
            return settle_order(own)
        return settle_order(self._so_far if self._table.one_shot else self._of_table)

    @cached_property
    def _of_table(self) -> set[Order]:
        orders: set[Order] = set()
        for row in self._table.input_rows() if self._table else ():
            orders |= _orders(self._job.cells(row))
            if len(orders) > 1:
                break
        return orders


def _orders(cells: Mapping[str, str]) -> set[Order]:
    return {order for text in cells.values() for order in date_orders(text)}
