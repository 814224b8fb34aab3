import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics.pairwise import rbf_kernel

from napari_polypcad.statistics.bootstrap import group_resamples
from napari_polypcad.statistics.folds import FOLDS, group_folds, left_out_groups
from napari_polypcad.statistics.kernels import gaussian_similarity

GROUPS = st.lists(st.sampled_from("abcdefgh"), min_size=1, max_size=30)


@given(GROUPS)
def test_no_group_is_split_and_each_is_left_out_once(groups):
    folds = group_folds(groups)
    assert len(set(zip(groups, folds, strict=True))) == len(set(groups))
    assert len(set(folds)) == min(FOLDS, len(set(groups)))
    assert sorted(name for fold in left_out_groups(groups) for name in fold) == sorted(set(groups))


@given(GROUPS)
def test_a_resample_draws_whole_groups_and_as_many_as_there_are(groups):
    weights = group_resamples(groups, 20)
    _, first, member = np.unique(groups, return_index=True, return_inverse=True)
    assert np.array_equal(weights, weights[:, first][:, member])
    assert np.all(weights[:, first].sum(axis=1) == len(first))


@pytest.mark.parametrize("count", [1, 7])
def test_the_kernel_is_scikit_learns(count):
    rows, centres = np.split(np.random.default_rng(0).normal(size=(12, 4)), [count])
    assert gaussian_similarity(rows, centres, 0.3) == pytest.approx(rbf_kernel(rows, centres, gamma=0.3))
