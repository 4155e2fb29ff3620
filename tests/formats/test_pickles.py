"""The files in `pickles/` are Dyck-1 as the release c55e4a7 pickled it. Never regenerate them."""

import pickle
from pathlib import Path

import pytest


@pytest.mark.parametrize("name", ["program", "formula"])
def test_an_earlier_releases_pickle_opens(name):
    dyck = pickle.loads((Path(__file__).parent / "pickles" / f"{name}.pickle").read_bytes())
    assert [dyck.accepts(word) for word in ("(())()", ")(", "(()")] == [True, False, False]
