"""Work that is spread over threads."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from napari_polypcad.parallel.compiled import in_threads


def numbers(count):
    return [n for part in in_threads(range, count) for n in part]


def test_results_come_in_order_when_calls_nest_and_overlap():
    def nested(count):
        return sum(in_threads(lambda start, stop: sum(len(numbers(n)) for n in range(start, stop)), count))

    assert [numbers(count) for count in (0, 1, 100)] == [[], [0], list(range(100))]
    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(nested, range(30))) == [n * (n - 1) // 2 for n in range(30)]


@pytest.mark.parametrize("faulty", [0, 99])
def test_an_error_in_any_range_reaches_the_caller(faulty):
    with pytest.raises(ZeroDivisionError):
        in_threads(lambda start, stop: [1 / (n - faulty) for n in range(start, stop)], 100)
