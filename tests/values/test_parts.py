import unicodedata

import pytest

from structgen.records import InputRow
from structgen.tables import Table, split_table
from structgen.values import count_words, split_text


@pytest.mark.parametrize(
    "value", ["Jan. 15, 2026", "3. Juni", "No. 4471", "15. Juni 2025", "January 15,\n2026", "3rd day of May, 2021"]
)
@pytest.mark.parametrize("lead", ["", "It is so. "])
def test_no_cut_falls_inside_a_date_or_a_numbered_name(value, lead):
    for before in range(15):
        text = f"{lead}{'word ' * before}{value} and so it goes on for quite a few words more than that."
        assert any(value in part for _, part in split_text(text, 12)), before


@pytest.mark.parametrize("sentence", ["เมื่อวานนี้ฉันไปโรงเรียนที่กรุงเทพ", "ខ្ញុំស្រឡាញ់ភាសាខ្មែរ", "e\u0323\u0302" * 70])
def test_a_text_without_spaces_is_cut_between_whole_letters(sentence):
    text = sentence * 200
    parts = [part for _, part in split_text(text, 7)]
    assert "".join(parts) == text
    assert len(parts) > 50
    assert all(count_words(part) <= 7 for part in parts)
    assert not any(unicodedata.category(part[0])[0] == "M" or part[-1] in "เแโใไ្" for part in parts)


def test_each_part_has_its_own_pages_and_uncertain_words():
    origin = {"column": "text", "whole": True, "pages": [(5, 1), (15, 2)], "uncertain": [(5, 8, 0.5), (15, 19, 0.25)]}
    table = Table(["text"], lambda: iter([InputRow({"text": "Mail one. Then more."}, origin=origin)]))
    first, second = (row.origin for row in split_table(table, 2).input_rows())
    assert not first["whole"] and not second["whole"]
    assert [list(map(tuple, one["pages"])) for one in (first, second)] == [[(5, 1)], [(0, 1), (5, 2)]]
    assert [list(map(tuple, one["uncertain"])) for one in (first, second)] == [[(5, 8, 0.5)], [(5, 9, 0.25)]]
