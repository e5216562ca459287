"""Calls to HDFS that get no answer. No server is needed, since the calls are the test's own."""

import threading

import pytest

from airflow_provider_layout.model.rewriting import ArrowAccess
from airflow_provider_layout.stores.hdfs import connection as hdfs


def test_no_thread_that_was_given_up_goes_on_even_through_others(monkeypatch):
    monkeypatch.setattr(hdfs, "Client", lambda *_: None)
    connection = hdfs.Connection(ArrowAccess("hdfs://127.0.0.1:1", "hdfs-native", ((hdfs.URL, "hdfs://127.0.0.1:1"),)))
    connection._seconds = 0.2
    answers, both, threads, moved = [threading.Event(), threading.Event()], threading.Barrier(2), {}, []

    def silent(number):
        threads[number] = threading.current_thread()
        answers[number].wait()

    def work(number):
        both.wait()
        connection.call(silent, number)
        connection.each(lambda name: connection.call(moved.append, name), ["a", "b"], 2)

    with pytest.raises(OSError, match="did not answer"):
        connection.each(work, [0, 1], 2)
    for number, thread in sorted(threads.items(), reverse=True):
        assert connection.is_stuck
        answers[number].set()
        thread.join()

    assert (moved, connection.is_stuck) == ([], False)
