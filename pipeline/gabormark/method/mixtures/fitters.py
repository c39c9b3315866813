"""The three ways to fit a mixture, by name."""

from collections.abc import Callable

from gabormark.method.mixtures.em import fit_em
from gabormark.method.mixtures.figueiredo_jain import fit_figueiredo_jain
from gabormark.method.mixtures.greedy_em import fit_greedy_em
from gabormark.method.mixtures.mixture import Mixture

FITTERS: dict[str, Callable[..., Mixture]] = {
    "em": fit_em,
    "figueiredo_jain": fit_figueiredo_jain,
    "greedy_em": fit_greedy_em,
}
