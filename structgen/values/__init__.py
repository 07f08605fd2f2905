"""Dates, times and numbers as documents write them: where they stand in a text, and what they mean."""

from structgen.values.dates import (
    AmbiguousDate,
    Order,
    date_orders,
    find_dates,
    find_datetimes,
    in_order,
    read_date,
    read_datetime,
    settle_order,
)
from structgen.values.found import Found
from structgen.values.numbers import find_numbers, read_number
from structgen.values.parts import count_words, split_text
from structgen.values.times import find_times, read_time
from structgen.values.words import stems

__all__ = [
    "AmbiguousDate",
    "Found",
    "Order",
    "count_words",
    "date_orders",
    "find_dates",
    "find_datetimes",
    "find_numbers",
    "find_times",
    "in_order",
    "read_date",
    "read_datetime",
    "read_number",
    "read_time",
    "settle_order",
    "split_text",
    "stems",
]
