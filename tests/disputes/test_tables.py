from datetime import date
from decimal import Decimal

import pytest

from rightofway.values.cells import DateReader, NumberReader
from rightofway.values.errors import InvalidValueError
from rightofway.values.tables import read_table, read_table_without_headings
from rightofway.values.times import parse_time


def entries(table):
    dates = DateReader(table.cells(0))
    numbers = NumberReader(table.cells(2), table.delimiter)
    return [(table.read(r, 0, dates.day), table.read(r, 2, numbers.read)) for r in table.rows]


EXPECTED = [(date(2030, 2, 1), Decimal("-1250.50")), (date(2030, 2, 13), Decimal("7.10"))]


@pytest.mark.parametrize(
    "rows",
    [
        '2/1/2030,Acme,"($1,250.50)"\n2/13/2030,Bo,$7.10\n',
        "01.02.2030;Acme, Inc;1.250,50-\r\n13.02.2030;Bo, Ltd;+7,10\r\n",
        "20300201\tAcme\t-1 250,50 €\n20300213\tBo\t7,1\n",
        "01-Feb-2030|Acme|-£1250.5\n13-Feb-2030|Bo|7.10\n",
    ],
)
def test_a_statement_reads_alike_with_or_without_headings(rows):
    bare = read_table_without_headings(rows, "f.csv")
    assert entries(bare) == EXPECTED
    text = "My account\n\n" + bare.delimiter.join(["Date", "Payee", "Amount"]) + "\n" + rows
    assert entries(read_table(text, "f.csv", lambda cells: cells.count("Amount"))) == EXPECTED


@pytest.mark.parametrize(
    "cell",
    ["14:30", "Jan 2030", "13 Jan 14:30", "2030-01-13 9.30", "2030-01-13 9:30 CST", "2030-13-01"],
)
def test_no_part_of_a_time_is_guessed(cell):
    with pytest.raises(InvalidValueError, match="not a date"):
        DateReader([cell]).instant(cell)


def test_a_date_that_breaks_the_given_order_is_refused():
    with pytest.raises(InvalidValueError, match="not a date"):
        DateReader([], "mdy").day("13/01/2030")


@pytest.mark.parametrize("zone", ["GMT+02:00", "UTC+2", "+0200"])
def test_a_positive_offset_is_east_of_greenwich(zone):
    cell = f"2030-01-13 11:30 {zone}"
    assert DateReader([cell]).instant(cell) == parse_time("2030-01-13T09:30Z")


@pytest.mark.parametrize("cell", ["--5", "(-5)", "5 CR", "1,2,3", "NaN"])
def test_what_is_not_plainly_a_number_is_refused(cell):
    with pytest.raises(InvalidValueError, match="not a number"):
        NumberReader([cell], ";").read(cell)


def test_a_payee_called_total_is_not_a_row_of_totals():
    text = "Payee,Date,Amount\nTOTAL,13/01/2030,50\nBo,14/01/2030,5\nTotal,,55\n"
    assert read_table(text, "f.csv", lambda cells: cells.count("Date")).cells(2) == ["50", "5"]
