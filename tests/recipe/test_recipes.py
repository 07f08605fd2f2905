from importlib.resources import files
from pathlib import Path

import pytest

from structgen.job import Job
from structgen.recipe.gallery import DEFAULT, gallery
from structgen.schema import load_schema
from structgen.settings import SPACE_LIMITS
from structgen.tables import as_table, open_table
from tests.support.copying import answered

ASSETS = Path(__file__).parents[2] / "assets"


def test_the_gallery_lists_every_recipe_file_and_opens_on_the_default():
    stems = {
        file.name.removesuffix(".toml")
        for file in (files("structgen.recipe") / "ready").iterdir()
        if ".toml" in file.name
    }
    assert set(gallery()) == stems
    assert next(iter(gallery())) == DEFAULT


@pytest.mark.parametrize("name", gallery())
def test_each_recipe_is_ready_to_run_on_a_space(name):
    recipe = gallery()[name]
    job = Job(recipe, limits=SPACE_LIMITS)
    assert job.check(job.prepare(as_table(recipe.rows))) == (recipe.count or len(recipe.rows)) > 0
    assert recipe.title and recipe.description


def test_the_opening_recipe_is_greedy():
    recipe = gallery()[DEFAULT]
    assert recipe.sampling == {"temperature": 0, "max_new_tokens": 256}
    assert [field.name for field in Job(recipe).fields] == ["name", "eye_color", "house"]


def test_an_invoice_may_give_money_back():
    item = {"what": "Refund", "quantity": 1, "unit_price": "5.00"}
    answer = {"supplier": "Quill", "number": "7", "date": "2025-01-17", "items": [item], "total": "-5.00"}
    text = "Quill credit note 7 of 2025-01-17\nRefund (5.00)\nTotal -5.00"
    (record,), _ = answered([text], load_schema(gallery()["invoices"].schema), answer)
    assert record["output"] == answer | {"items": [item | {"unit_price": "-5.00"}]}


@pytest.mark.parametrize(
    ("file", "name", "rows"), [("names.txt", DEFAULT, 12), ("tickets.csv", "support-tickets", 160)]
)
def test_each_sample_input_fits_its_recipe(file, name, rows):
    assert Job(gallery()[name]).check(open_table(ASSETS / file)) >= rows
