import doctest

import pytest

from gabormark.densities import estimator
from gabormark.gabor import bank


@pytest.mark.parametrize("module", [bank, estimator], ids=lambda module: module.__name__)
def test_the_public_classes_examples_run(module):
    failed, attempted = doctest.testmod(module)
    assert attempted and not failed
