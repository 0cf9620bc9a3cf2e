"""The typed signatures follow the option table, src/options/table.h."""

import dataclasses
import inspect

import ingot
from ingot import _core


def test_build_and_calibration_take_exactly_the_tables_keywords():
    keywords = set(inspect.signature(ingot.build).parameters) - {"model", "example_inputs", "calibration"}
    keywords |= {f"calibration.{field.name}" for field in dataclasses.fields(ingot.Calibration)}
    assert keywords == set(_core.BUILD_KEYWORDS)


def test_each_keyword_of_build_is_documented():
    keywords = list(inspect.signature(ingot.build).parameters)[1:]
    assert [keyword for keyword in keywords if f" {keyword}: " not in ingot.build.__doc__] == []
