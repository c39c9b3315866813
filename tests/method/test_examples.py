import doctest

import pytest

from gabormark.method.gabor import bank
from gabormark.method.mixtures import estimator


@pytest.mark.parametrize("module", [bank, estimator], ids=lambda module: module.__name__)
def test_the_public_classes_examples_run(module):
    failed, attempted = doctest.testmod(module)
    assert attempted and not failed
