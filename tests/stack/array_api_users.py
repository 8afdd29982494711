"""scikit-learn and SciPy on device arrays, beside the same calls on NumPy's. It needs SCIPY_ARRAY_API=1."""

import contextlib
import os

import numpy as np
import sklearn
from scipy import cluster, differentiate, fft, integrate, ndimage, signal, special, stats
from scipy.optimize import elementwise
from scipy.spatial.transform import Rotation
from sklearn import metrics, preprocessing
from sklearn.base import clone
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline

import baracuda as bc

WINE, CULTIVARS = load_wine(return_X_y=True)


def agree(function, *inputs, on_device=True):
    """With ``on_device``, a silent trip to the host is an error."""
    wanted = function(*inputs)
    with (
        sklearn.config_context(array_api_dispatch=True),
        bc.config.set_host_copies("error") if on_device else contextlib.nullcontext(),
    ):
        got = function(*map(bc.asarray, inputs))
    for ours, theirs in zip(*[each if isinstance(each, tuple) else (each,) for each in (got, wanted)], strict=True):
        assert isinstance(ours, bc.DeviceArray) or np.ndim(theirs) == 0 or not on_device, function
        np.testing.assert_allclose(bc.asnumpy(ours), theirs, rtol=1e-7, atol=1e-9, err_msg=str(function))


def scikit_learn():
    scaled = preprocessing.scale(WINE)
    for model, method in [
        *[(PCA(3, svd_solver=solver), "transform") for solver in ("full", "covariance_eigh")],
        (PCA(3, svd_solver="randomized", power_iteration_normalizer="QR", random_state=0), "transform"),
        (Ridge(solver="svd"), "predict"),
        (LinearDiscriminantAnalysis(), "transform"),
        (LinearDiscriminantAnalysis(), "predict_proba"),
        (LogisticRegression(), "predict"),
        (preprocessing.StandardScaler(), "transform"),
        (preprocessing.MinMaxScaler(), "transform"),
        (preprocessing.MaxAbsScaler(), "transform"),
        (preprocessing.Normalizer(), "transform"),
        (make_pipeline(preprocessing.StandardScaler(), PCA(5), LinearDiscriminantAnalysis()), "predict"),
    ]:
        agree(lambda x, y, model=model, method=method: getattr(clone(model).fit(x, y), method)(x), scaled, CULTIVARS)
    guesses = np.roll(CULTIVARS, 9)
    for metric in metrics.accuracy_score, metrics.zero_one_loss, metrics.confusion_matrix:
        agree(metric, CULTIVARS, guesses)
    agree(lambda y, p: metrics.f1_score(y, p, average="macro"), CULTIVARS, guesses)
    for metric in metrics.r2_score, metrics.mean_squared_error, metrics.mean_absolute_error:
        agree(metric, scaled[:, 5], scaled[:, 6])
    for metric in metrics.pairwise.cosine_similarity, metrics.pairwise.rbf_kernel:
        agree(metric, scaled[:9], scaled[9:20])
    agree(lambda x, y: tuple(train_test_split(x, y, random_state=0)), scaled, CULTIVARS)
    agree(lambda x, y: cross_val_score(Ridge(solver="svd"), x, y, cv=2), scaled[:, 1:], scaled[:, 0], on_device=False)


def scipy():
    a, b = WINE[:60, 0], WINE[60:120, 0]
    for function in fft.rfft, stats.zscore, stats.skew, stats.entropy, special.logsumexp, special.softmax:
        agree(function, a)
    agree(cluster.vq.whiten, WINE)
    agree(lambda x: integrate.trapezoid(x, dx=0.5), a)
    agree(lambda x: Rotation.from_rotvec(x).as_matrix(), WINE[:5, :3])
    # These use SciPy's compiled code, for all or part of the work.
    for test in stats.pearsonr, stats.ttest_ind, stats.f_oneway, stats.wilcoxon:
        agree(lambda x, y, test=test: tuple(test(x, y)), a, b, on_device=False)
    agree(signal.fftconvolve, a, b, on_device=False)
    agree(lambda x: ndimage.gaussian_filter(x, 2), WINE, on_device=False)
    agree(lambda c: elementwise.find_root(lambda x, c: x**3 - c, (c * 0, c), args=(c,)).x, a)
    agree(lambda x: differentiate.derivative(lambda t: t**3, x).df, a)


if __name__ == "__main__":
    {"scikit-learn": scikit_learn, "SciPy": scipy}[os.environ["PACKAGE"]]()
    print("agreed on", bc.zeros(1).device)
