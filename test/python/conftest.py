"""Fixtures for all tests. Plain helpers are in harness.py and oracles.py."""

import itertools

import numpy as np
import pytest

import harness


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
