from datetime import date, datetime, time
from decimal import Decimal

import pytest
from babel.dates import format_date
from babel.numbers import format_currency

from structgen.values import (
    AmbiguousDate,
    date_orders,
    find_dates,
    find_datetimes,
    find_numbers,
    find_times,
    read_date,
    read_datetime,
    read_number,
    read_time,
    settle_order,
)

LANGUAGES = "en de fr es pt it nl sv fi pl cs hr hu ru el tr ca id ar he hi zh ja ko"


def spans(find, text):
    return [text[found.start : found.end] for found in find(text)]


@pytest.mark.parametrize(
    "text",
    [
        *("3rd day of May, 2021", "3 rd day of _May_ , 2021", "third day of May 2021", "May 3,\n2021", "MAY 3RD 2021"),
        *("3. Mai 2021", "03MAY2021", "3-May-21", "3 May 21", "May the 3rd, 2021", "2021-May-03", "03-mag-21"),
        *("2021-05-03", "2021/5/3", "2021. 5. 3.", "03/05/2021", "3.5.21", "3. 5. 2021", "٠٣/٠٥/٢٠٢١", "2021年5月3日"),
    ],
)
def test_ways_to_write_a_date(text):
    assert read_date(text, "dmy") == date(2021, 5, 3)


@pytest.mark.parametrize("locale", LANGUAGES.split())
def test_every_month_in_many_languages(locale):
    for month in range(1, 13):
        day = date(2025, month, 15)
        (found,) = find_dates(f"({format_date(day, 'long', locale)})")
        assert found.readings == (day,)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Date:09/03/201810:15:22 2 pcs 19 APR 2018", ["09/03/2018", "19 APR 2018"]),
        ("28/03/1818:05, 01/02/2018-05/02/2018", ["28/03/18", "01/02/2018", "05/02/2018"]),
        (
            "on the twenty-first day of June, 1999 or Sept. 2, 2000.",
            ["twenty-first day of June, 1999", "Sept. 2, 2000"],
        ),
        ("Tel 01-02-03-04-05, 10.1.10.12, 31/02/2020, 2 set 10, 1 May 12.50, March 2021", []),
    ],
)
def test_dates_in_a_text(text, expected):
    assert spans(find_dates, text) == expected


def test_day_or_month_first():
    assert read_date("09/03/2018", "mdy") == date(2018, 9, 3)
    assert read_date("25/03/99", "mdy") == date(1999, 3, 25)
    assert read_date("03/03/2018") == date(2018, 3, 3)
    with pytest.raises(AmbiguousDate, match=r"2018-03-09 with the day first and 2018-09-03 with .* date_order"):
        read_date("09/03/2018")
    assert date_orders("25/12/2024 and 01/02/2024, 2024-12-25, May 25, 2024, section 1.13.10") == {"dmy"}
    assert date_orders("12/25/24 25.12.2024") == {"dmy", "mdy"}
    assert settle_order(set(), {"dmy", "mdy"}, {"mdy"}, {"dmy"}) == "mdy"
    assert settle_order(set(), {"dmy", "mdy"}) is None


@pytest.mark.parametrize(
    "text", ["14:30", "14:30:00", "2:30 PM", "2:30p.m.", "2.30pm", "14:30 PM", "14h30", "14.30 Uhr", "午後2時30分"]
)
def test_ways_to_write_a_time(text):
    assert read_time(text) == time(14, 30)


def test_times_in_a_text():
    assert spans(find_times, "12am to 9 pm, 25:10, 14.30, 5 amps, 28/03/1818:05") == ["12am", "9 pm", "18:05"]
    assert read_time("12:05 AM") == time(0, 5)
    assert read_datetime("9/3/2018 at 2:05 pm", "dmy") == datetime(2018, 3, 9, 14, 5)
    assert spans(find_datetimes, "2024-01-02T10:00:00+01:00; 10:15 3 May 2021; 4 May 2021") == ["10:15 3 May 2021"]


@pytest.mark.parametrize(
    ("text", "value"),
    {
        "1.234,50 €": "1234.50",
        "1,234.50": "1234.50",
        "1'234.50 CHF": "1234.50",
        "1,23,456.00": "123456.00",
        "1 200": "1200",
        "1,200": "1200",
        "1.200": "1.200",
        "1.200 €": "1200",
        "€1,200": "1200",
        "EUR 1,200": "1200",
        "1,200 kr": "1200",
        "€1,250 million": "1250000000",
        "1,250 Mio. €": "1250000",
        "R$ 1.200": "1200",
        "HK$1,200": "1200",
        "$2.375": "2.375",
        "$5 bn": "5000000000",
        "EUR 2.5 mln": "2500000",
        "50k €": "50000",
        "1.5bn USD": "1500000000",
        "0,125": "0.125",
        "12,5": "12.5",
        ".50": "0.50",
        "(45.00)": "-45.00",
        "($45)": "-45",
        "45.00-": "-45.00",
        "−3": "-3",
        "-RM 0.02": "-0.02",
        "$-5": "-5",
        "RM12.50": "12.50",
        "Rs. 500": "500",
        "12,- €": "12",
        "$2.5 million": "2500000",
        "£40k": "40000",
        "2 Millionen": "2000000",
        "3,5 Mio.": "3500000",
        "35万": "350000",
    }.items(),
)
def test_ways_to_write_a_number(text, value):
    assert str(read_number(text)) == value


@pytest.mark.parametrize("locale", ["en_US", "de_DE", "de_CH", "fr_FR", "sv_SE", "pt_BR", "hi_IN", "pl_PL"])
def test_amounts_as_locales_write_them(locale):
    for value in map(Decimal, ("1234567.89", "-0.05", "12.00")):
        assert read_number(format_currency(value, "EUR", locale=locale)) == value


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("thirty (30) days, five thousand dollars ($5,000)", [30, 5000]),
        ("pages 10-12 of A-4, 5m long, on 3 May 2021 at 10:30", [10, 12, 4, 5]),
        ("2 150.00", [2, 2150, 150]),
        ("1\u202f200", [1200]),
        ("1,799 €/l, 53,97 €", [Decimal("1.799"), Decimal("53.97")]),
        ("RM 5.00 B, 5 mm", [5, 5]),
        ("1.200 kg at 3,50", [1200, Decimal("3.5")]),
        ("sizes 3,4,5 of version 1.2.3", [3, 4, 5]),
    ],
)
def test_numbers_in_a_text(text, values):
    assert [found.readings[0] for found in find_numbers(text)] == values


def test_a_number_is_read_as_its_context_writes_decimals():
    assert read_number("1,200", context="Summe 3,50") == Decimal("1.2")


@pytest.mark.parametrize("read", [read_date, read_time, read_datetime, read_number])
def test_text_that_is_more_than_a_value_is_refused(read):
    with pytest.raises(ValueError, match='"about 3 May 2021 10:30" is not a '):
        read("about 3 May 2021 10:30")
