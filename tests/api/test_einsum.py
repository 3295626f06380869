"""The grammar of `einsum`, against NumPy's."""

import numpy as np
import pytest

import arrayx as ax


def test_random_expressions_match_numpy():
    rng = np.random.default_rng(0)
    for _ in range(400):
        sizes = dict(zip("abcZ", rng.choice([0, 1, 2, 3], 4, p=[0.04, 0.16, 0.4, 0.4])))
        texts, operands = [], []
        for _ in range(rng.integers(1, 5)):
            letters = list(rng.choice(list(sizes), rng.integers(4)))
            own = {letter: 1 if rng.random() < 0.1 else size for letter, size in sizes.items()}
            shape = [own[letter] for letter in letters]
            if rng.random() < 0.3:
                place = rng.integers(len(letters) + 1)
                letters.insert(place, "...")
                shape[place:place] = [(), (3,), (1,), (2, 3)][rng.integers(4)]
            texts.append("".join(letters))
            operands.append(rng.integers(-3, 4, shape))
        subscripts = ", ".join(texts)
        if rng.random() < 0.7:
            output = [letter for letter in sizes if letter in subscripts and rng.random() < 0.5]
            subscripts += " -> " + "".join(rng.permutation([*output, "..."]))
        actual = ax.einsum(subscripts, *map(ax.asarray, operands))
        np.testing.assert_array_equal(
            np.asarray(actual), np.einsum(subscripts, *operands), subscripts, strict=True
        )


def test_subscripts_may_be_lists_of_numbers():
    x = np.arange(12).reshape(2, 2, 3)
    for arguments in [(x, [..., 30, 1]), (x, [0, 0, 1], x[0], [2, 1], [2, 0])]:
        assert ax.einsum(*arguments).tolist() == np.einsum(*arguments).tolist()


def test_contraction_order_avoids_a_huge_intermediate():
    tall = ax.ones((10**6, 1))
    assert ax.sum(ax.einsum("ia,ja,j->i", tall, tall, tall[:, 0])).item() == 1e12


@pytest.mark.parametrize(
    "subscripts", ["ij", "i,jk", "ij,ik->z", "ij,jk", "ii,jk", "i1,jk", "ij,kl->ii", "...,ij->i", "i..,jk"]
)
def test_bad_subscripts_are_refused(subscripts):
    with pytest.raises(ValueError, match="einsum: "):
        ax.einsum(subscripts, ax.ones((2, 3)), ax.ones((2, 3)))
