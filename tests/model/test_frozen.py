"""`frozen` must behave as the standard decorator does, as stored keys are made from a `repr`."""

from dataclasses import dataclass, field, replace

import pytest

from loader.model.frozen import frozen


@pytest.mark.parametrize("declare", [frozen, dataclass(frozen=True)])
def test_instances_compare_hash_and_print_by_their_fields(declare):
    @declare
    class Empty:
        pass

    @declare
    class Row(Empty):
        name: str
        cells: dict = field(default_factory=dict, hash=False)
        remark: str = field(default="", compare=False)
        secret: int = field(default=0, repr=False)

    @declare
    class OtherRow(Row):
        pass

    row = Row("a", {"x": 1})
    same = [Row("a", {"x": 1}), replace(row, remark="new")]
    different = [
        replace(row, name="b"),
        replace(row, cells={}),
        replace(row, secret=1),
        OtherRow(**vars(row)),
    ]
    assert {row, *same} == {row}
    assert len({row, *different, Empty(), Empty(), None}) == 7
    assert all(row != it for it in different)
    assert repr(row) == f"{Row.__qualname__}(name='a', cells={{'x': 1}}, remark='')"
