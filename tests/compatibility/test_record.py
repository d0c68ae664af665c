import pytest
from interface import KINDS, losses, recorded


@pytest.mark.parametrize("kind", KINDS)
def test_nothing_recorded_is_lost(kind):
    record = recorded(kind)
    assert record
    assert losses(record, KINDS[kind]()) == []


def test_a_removal_is_a_loss_and_an_addition_is_not():
    record = {"plan --ttft": {"value", "optional"}}
    assert losses(record, {"plan --ttft": {"value", "optional", "repeatable"}, "plan --new": set()}) == []
    assert losses(record, {}) == ["plan --ttft is gone"]
    assert losses(record, {"plan --ttft": {"value"}}) == ["plan --ttft is no longer optional"]
