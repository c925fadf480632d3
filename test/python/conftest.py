"""Fixtures for all tests. Plain helpers are in harness.py and oracles.py."""

import functools
import itertools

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
