"""The manual's well-known tasks, against models and solutions that are worked out another way."""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import poisson

import fastrl as fr

PAGE = Path(__file__).parents[2] / "docs" / "examples.md"


def example(title):
    section = PAGE.read_text(encoding="utf-8").partition(f"## {title}")[2].partition("\n## ")[0]
    names = {"np": np, "fr": fr}
    exec("".join(re.findall(r"```python\n(.*?)```", section, re.DOTALL)), names)
    return names


def test_the_function_and_the_maze_are_one_world():
    found = example("Russell")
    cells = [(column + 1, 3 - row) for row, column in found["grid"].layout.cells]
    v = fr.solve(found["grid"]).v
    assert_allclose([found["utility"][cell] for cell in cells], v, atol=5e-4)
    assert v[4:6].round(3).tolist() == [0.762, 0.66]


def test_the_gambler_does_as_well_as_bold_play():
    """Staking all that is useful is optimal at unfavourable odds."""
    bold = np.eye(101)[100]
    for _ in range(100):
        for capital in range(1, 100):
            stake = min(capital, 100 - capital)
            bold[capital] = 0.4 * bold[capital + stake] + 0.6 * bold[capital - stake]
    assert_allclose(example("The gambler")["solution"].v[:100], bold[:100], atol=1e-12)


@pytest.mark.slow
def test_the_car_rental_matches_plain_value_iteration():
    def capped(mean, most):
        return [*poisson.pmf(range(most), mean), poisson.sf(most - 1, mean)]

    chains, incomes = np.zeros((2, 21, 21)), np.zeros((2, 21))
    for i, (requests, returns) in enumerate([(3, 3), (4, 2)]):
        for cars in range(21):
            for rented, p in enumerate(capped(requests, cars)):
                incomes[i, cars] += 10 * rented * p
                chains[i, cars, cars - rented :] += p * np.array(
                    capped(returns, 20 - cars + rented)
                )
    v, (a, b, moved) = np.zeros((21, 21)), np.ogrid[:21, :21, -5:6]
    for _ in range(300):
        morning = incomes[0][:, None] + incomes[1] + 0.9 * chains[0] @ v @ chains[1].T
        q = morning[(a - moved).clip(0, 20), (b + moved).clip(0, 20)] - 2 * abs(moved)
        v = np.where((moved <= a) & (-moved <= b), q, -np.inf).max(axis=2)
    found = example("Jack")
    assert_allclose(found["solution"].v, [v[cars] for cars in found["rental"].state_names])
