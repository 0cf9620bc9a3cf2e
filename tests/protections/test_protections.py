from pathlib import Path

import pytest

from protections import PROTECTIONS


@pytest.mark.parametrize("protection", PROTECTIONS, ids=lambda protection: protection.name)
def test_the_table_follows_the_code(protection):
    assert "WITHOUT" in protection.with_switch((Path(__file__).parents[2] / protection.file).read_text())
