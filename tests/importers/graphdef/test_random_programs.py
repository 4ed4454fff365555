import os

import numpy as np
import pytest

from tests.support.differential import Program, floats
from tests.support.random_programs import RandomProgram

# SEEDS=100:500 tries others.
SEEDS = range(*map(int, os.environ.get("SEEDS", "0:40").split(":")))


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("seed", SEEDS)
def test_random_program(seed, version):
    is_dynamic = seed % 3 == 0
    rows = (2, 1, 4, 2) if is_dynamic else (2,) * 4
    feeds = [(floats(size, 3, seed=n), np.int32(n), np.bool_(n in (1, 2))) for n, size in enumerate(rows)]
    shapes = [(None if is_dynamic else 2, 3), (), ()]
    Program(RandomProgram(seed), feeds[0], shapes, version).check(*feeds, tolerance=2e-4)
