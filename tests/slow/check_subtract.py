"""Subtraction's fluxes, errors and false rows over many fields drawn at random."""

from tests.subtract import fields


def test_many_fields_at_random():
    tally = fields.survey(range(1000, 1400))
    assert abs(tally.bias) < 0.01
    assert 0.85 < tally.pull < 1.2
    assert tally.false_per_megapixel < 1
    assert tally.unflagged > 0.9 * tally.clear
