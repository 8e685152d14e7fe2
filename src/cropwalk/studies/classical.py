"""Classifiers with no network, on colour histograms and grey-level co-occurrence texture."""

from collections.abc import Callable

import cv2
import numpy as np
from skimage.feature import graycomatrix, graycoprops
from sklearn.base import BaseEstimator
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from cropwalk.core.types import Array

BINS = 16
MODELS: dict[str, Callable[[int, int], BaseEstimator]] = {
    "svm": lambda seed, count: SVC(C=10, class_weight="balanced"),
    "knn": lambda seed, count: KNeighborsClassifier(min(5, count), weights="distance"),
    "tree": lambda seed, count: DecisionTreeClassifier(class_weight="balanced", random_state=seed),
    "bayes": lambda seed, count: GaussianNB(var_smoothing=0.01),
}


def described(rgb: Array) -> Array:
    """A histogram of each colour, and the mean and range over four directions of five textures."""
    histograms = [
        np.bincount(rgb[..., i].ravel() // (256 // BINS), minlength=BINS) for i in range(3)
    ]
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY) // 8
    pairs = graycomatrix(grey, [1, 3], np.arange(4) * np.pi / 4, 32, symmetric=True, normed=True)  # type: ignore[no-untyped-call]
    names = "contrast", "dissimilarity", "homogeneity", "energy", "correlation"
    textures = np.array([graycoprops(pairs, name) for name in names])  # type: ignore[no-untyped-call]
    return np.concatenate(
        [
            np.ravel(histograms) / grey.size,
            textures.mean(axis=2).ravel(),
            np.ptp(textures, axis=2).ravel(),
        ]
    )


def answered(name: str, taught: Array, labels: Array, asked: Array, seed: int) -> Array:
    """The labels of the `asked` descriptions."""
    model = make_pipeline(StandardScaler(), MODELS[name](seed % 2**32, len(labels)))
    return np.asarray(model.fit(taught, labels).predict(asked))
