from threading import Event

import pytest

from fid_kg.serve.worker import Overloaded, Worker


def test_waiting_jobs_are_batched_bounded_and_kept_apart():
    started, released, batches = Event(), Event(), []

    def work(jobs):
        batches.append(list(jobs))
        started.set()
        released.wait(30)
        return [12 // job for job in jobs]

    worker = Worker(work, max_queue=6, max_batch=3)
    first = worker.submit(1)
    started.wait(30)
    two, zero, three, left, four, six = map(worker.submit, (2, 0, 3, 99, 4, 6))
    with pytest.raises(Overloaded):
        worker.submit(5)
    left.cancel()
    released.set()
    assert [future.result(30) for future in (first, two, three, four, six)] == [12, 6, 4, 3, 2]
    assert isinstance(zero.exception(), ZeroDivisionError)
    assert batches == [[1], [2, 0, 3], [2], [0], [3], [4, 6]]
    worker.close()


def test_a_failure_to_prepare_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        Worker(list, max_queue=1, prepare=lambda: 1 / 0)
