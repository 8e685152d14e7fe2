"""What each paper compares."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Entry:
    """A model of an `experiment`: the `options` of `train`, or a `classical` classifier's name."""

    experiment: str
    model: str
    options: Mapping[str, Any] = field(default_factory=dict)
    classical: str | None = None


@dataclass(frozen=True)
class Paper:
    """`reductions` name the conditions that are simulated, by resampling, when there is no --by."""

    title: str
    entries: tuple[Entry, ...]
    condition: str = ""
    reductions: Mapping[str, float] = field(default_factory=dict)


PAPERS = {
    "lodging": Paper(
        "Wheat lodging (after Long et al. 2023)",
        (
            Entry("classifiers", "SVM", classical="svm"),
            Entry("classifiers", "KNN", classical="knn"),
            Entry("classifiers", "Decision tree", classical="tree"),
            Entry("classifiers", "Naive Bayes", classical="bayes"),
            Entry("classifiers", "ResNet-101", {"arch": "resnet-101"}),
            Entry("classifiers", "EfficientNetV2", {"arch": "efficientnetv2"}),
            Entry("classifiers", "EfficientNetV2-C", {"arch": "efficientnetv2-c"}),
            Entry("classifiers", "cropwalk default"),
        ),
        condition="altitude",
        # The paper flew at 15, 45 and 91 m.
        reductions={"x1 (as given)": 1, "x3 (simulated)": 3, "x6 (simulated)": 6},
    ),
}
