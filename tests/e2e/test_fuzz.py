"""The fuzz targets on seeded mutations."""

import random

import pytest
from support import fuzz


def mutated(rng, data):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at, source = rng.randrange(len(data) + 1), rng.randrange(len(data) + 1)
        piece = rng.choice(
            [b"", rng.randbytes(1), b"null", b"[]", b"-1", data[source : source + 30]]
        )
        data[at : at + rng.choice([0, 1, 8])] = piece
    return bytes(data)


@pytest.mark.parametrize("target", fuzz.SEEDS, ids=lambda target: target.__name__)
def test_mutations(target):
    rng = random.Random(12)
    for _ in range(400):
        target(mutated(rng, rng.choice(fuzz.SEEDS[target])))
