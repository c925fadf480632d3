"""Fixtures for all tests. Plain helpers are in harness.py and oracles.py."""

import contextlib
import functools
import itertools
import os
import signal
import threading
import time

import numpy as np
import pytest

import checkpoints
import harness
from tiny_models import MODELS


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=harness.PATHS)
def path(request):
    """Runs a test once by the tuned lowering and once through linalg."""
    return request.param


@pytest.fixture
def new_folder(tmp_path):
    """Gives a path that does not exist yet at each call."""
    numbers = itertools.count()
    return lambda: tmp_path / f"folder{next(numbers)}"


@pytest.fixture
def compile_mlir(new_folder):
    """`compile_mlir(source, path=, cpu=, device=, passes=)` gives a `harness.Bundle`."""
    return lambda source, **options: harness.compile_mlir(source, new_folder(), **options)


@pytest.fixture
def compile_model(new_folder):
    """`compile_model(checkpoint, scheme, ...)` gives a `harness.Bundle`."""
    return lambda folder, scheme, **options: harness.compile_model(
        folder, new_folder(), scheme, **options
    )


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    """`checkpoint(name)` gives the folder of one of `tiny_models.MODELS`."""

    @functools.cache
    def save(name):
        config, storage = MODELS[name]
        return checkpoints.save(config, tmp_path_factory.mktemp(name), **storage)

    return save


@pytest.fixture
def ctrl_c():
    """`with ctrl_c():` expects its body, which would run for very long, to be interrupted.

    The signal comes from a Python thread, so the body must also have released the GIL.
    """

    @contextlib.contextmanager
    def interrupted():
        timer = threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT])
        start = time.thread_time()
        timer.start()
        try:
            with pytest.raises(KeyboardInterrupt):
                yield
        finally:
            timer.cancel()
        assert time.thread_time() - start < 5

    # A test run in the background inherits an ignored SIGINT.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield interrupted
    signal.signal(signal.SIGINT, previous)
