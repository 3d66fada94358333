"""Ctrl-C reaches the caller as it is, and the call that it left does no harm."""

import signal
import threading
from queue import SimpleQueue

import pytest

from hisosom_cli.interrupts import interruptible, warn
from hisosom_cli.io.atomic import replacing
from hisosom_cli.streams.workers import Threads


@pytest.fixture
def abandon():
    """Start some work, and interrupt it at its first step. Return how it ends, once let go."""

    def start(work):
        let_go, ended = threading.Event(), SimpleQueue()

        @interruptible
        def call():
            try:
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
                let_go.wait()
            except KeyboardInterrupt:
                raise TypeError("as NumPy does when it compares records") from None
            try:
                ended.put(work())
            except KeyboardInterrupt:
                ended.put("stopped")

        try:
            with pytest.raises(KeyboardInterrupt):
                call()
            assert interruptible(abs)(-1) == 1  # the next call does not wait for it
        finally:
            let_go.set()
        return ended.get()

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield start
    signal.signal(signal.SIGINT, before)


def test_an_abandoned_call_stops_at_its_next_step(abandon):
    assert abandon(lambda: interruptible(abs)(-1)) == "stopped"
    assert abandon(lambda: list(Threads(2).map(abs, range(9)))) == "stopped"


def test_an_abandoned_call_publishes_no_file(abandon, tmp_path):
    def write():
        with replacing(tmp_path / "model.h5") as partial:
            partial.write_text("late")

    assert abandon(write) == "stopped"
    assert not list(tmp_path.iterdir())


def test_a_warning_names_the_caller():
    with pytest.warns(UserWarning, match="mind") as caught:
        interruptible(warn)("mind the gap")
    assert caught[0].filename == __file__
