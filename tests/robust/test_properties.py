"""In every family, strips, threads, instruction sets and a crowded card change no result."""

import numpy as np
import pytest

import etendue
from etendue import _native
from tests.robust import families
from tests.robust.families import assert_same, outcome, stars

each_operation = pytest.mark.parametrize("operation", families.OPERATIONS, ids=lambda f: f.__name__)


def awkward_stacks():
    rng = np.random.default_rng(8)
    field = stars((150, 170))
    shapes = [(1, 1), (1, 2), (2, 1), (1, 131), (131, 1), (3, 65), *rng.integers(2, 150, (3, 2))]
    for height, width in shapes:
        stack = field[:, :height, :width].copy()
        yield stack
        yield np.where(rng.random(stack.shape) < 0.003, np.nan, stack)
    for height, width in [(1, 1), (1, 40), (70, 67)]:
        yield np.full((3, height, width), np.nan, np.float32)
        yield np.zeros((3, height, width), np.uint16)


STACKS = list(awkward_stacks())


def in_least_memory(operation, stack, **how):
    """With the first of a rising series of limits that the operation accepts."""
    for memory in 1.5 ** np.arange(20, 50):
        try:
            return outcome(operation, stack, memory=int(memory), **how)
        except ValueError as error:
            assert "memory" in str(error)
    raise AssertionError("no limit was enough")


@each_operation
def test_strips_and_threads(device, operation):
    for number, stack in enumerate(STACKS if device == "cpu" else STACKS[::3]):
        expected = outcome(operation, stack, device=device, threads=1)
        assert_same(outcome(operation, stack, device=device, threads=7), expected)
        assert_same(
            in_least_memory(operation, stack, device=device, threads=number % 3 + 1), expected
        )


@each_operation
def test_instruction_sets(operation):
    expected = [outcome(operation, stack, device="cpu") for stack in STACKS]
    try:
        for target in _native.simd_targets():
            _native.force_simd_target(target)
            for stack, usual in zip(STACKS, expected, strict=True):
                assert_same(outcome(operation, stack, device="cpu"), usual, 1e-4)
    finally:
        _native.force_simd_target("")


@each_operation
def test_nothing_comes_of_missing_pixels(device, operation):
    found = outcome(operation, np.full((3, 70, 67), np.nan, np.float32), device=device)
    assert isinstance(found, str) or not any(np.nan_to_num(array).any() for array in found)


@pytest.fixture
def limit_allocations():
    yield _native.limit_allocations
    _native.limit_allocations(None)


@pytest.mark.unsanitized
@each_operation
def test_a_failed_allocation_leads_to_smaller_tiles(gpu, operation, limit_allocations):
    stack = stars((700, 150))
    expected = outcome(operation, stack, device=gpu)
    assert not isinstance(expected, str)
    # The most room in which some allocation fails.
    for room in 1.5 ** np.arange(46, 20, -1):
        limit_allocations(int(room))
        assert_same(outcome(operation, stack, device=gpu), expected)
        if limit_allocations(None) > 0:
            break
    else:
        raise AssertionError("no allocation failed")

    limit_allocations(0)
    with pytest.raises(etendue.DeviceError, match="memory"):
        outcome(operation, stack, device=gpu)
