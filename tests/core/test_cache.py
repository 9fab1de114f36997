from semprog._cache import Cache


def misses(cache, keys):
    return sum(key not in cache and cache.put(key, 1) for key in keys)


def test_a_loop_that_does_not_quite_fit_finds_most_keys():
    cache = Cache(500)
    misses(cache, range(520))
    assert misses(cache, [*range(520)] * 10) < 520
    assert len(cache) == 500


def test_a_window_of_one_evicts_the_oldest():
    cache = Cache(3, window=1)
    misses(cache, range(8))
    assert sorted(cache) == [5, 6, 7]
