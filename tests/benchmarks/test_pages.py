import pytest

from tests.benchmarks import pages


@pytest.mark.parametrize("page", pages.PAGES, ids=lambda path: path.name)
def test_the_tables_show_the_saved_figures(page):
    assert pages.rendered(page) == page.read_text("utf-8"), "run `python -m tests.benchmarks.report --render`"
