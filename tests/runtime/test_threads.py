import threading
import time

from sceneparse_jax.runtime import threads


def most_at_once(pixels):
    working, counts = set(), []

    def work(_):
        threads.reserve_pixels(pixels)
        working.add(threading.get_ident())
        counts.append(len(working))
        time.sleep(0.05)
        working.remove(threading.get_ident())

    list(threads.in_order(work, range(8), least=8))
    return max(counts)


def test_large_images_wait_for_each_other_however_many_threads_there_are():
    assert most_at_once(140_000_000) == 1
    assert most_at_once(15_000_000) <= 2
    assert most_at_once(1000) > 2
