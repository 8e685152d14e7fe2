import os

import pytest
from hypothesis import settings

import cropwalk
from cropwalk.simulate.forest import forest

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _no_hub(tmp_path_factory):
    """No test, nor any process that it starts, may use the real hub or its cache."""
    os.environ["HF_HOME"] = str(tmp_path_factory.mktemp("hub"))
    os.environ["CROPWALK_BACKBONES"] = str(tmp_path_factory.mktemp("no-backbones"))
    for name in ("HF_HUB_CACHE", "HF_HUB_OFFLINE"):
        os.environ.pop(name, None)


@pytest.fixture(scope="session")
def labelled(tmp_path_factory):
    """A simulated mosaic with a CSV of boxes beside it."""
    path = tmp_path_factory.mktemp("labelled") / "sample.tif"
    sample = forest(1600, 960, seed=1)
    sample.save(path)
    sample.save_labels(path.with_suffix(".csv"), path.name)
    return path


@pytest.fixture(scope="session")
def model(labelled, tmp_path_factory):
    out = tmp_path_factory.mktemp("trained") / "model"
    return cropwalk.train(labelled, out, steps=250, pretrained=False).folder


@pytest.fixture(scope="session")
def stand():
    return forest(1100, 700, seed=2)


@pytest.fixture(scope="session")
def mosaic(stand, tmp_path_factory):
    path = tmp_path_factory.mktemp("mosaic") / "stand.tif"
    stand.save(path)
    return path


@pytest.fixture(scope="session")
def clean(model, mosaic, tmp_path_factory):
    """The survey of the clean mosaic, which untidy copies of it must match."""
    return cropwalk.predict(model, mosaic, tmp_path_factory.mktemp("clean") / "out")


@pytest.fixture(scope="session")
def backbones(tmp_path_factory):
    """A folder as `fetch` makes it, with random weights in the real layout."""
    import timm
    from safetensors.torch import save_file

    from cropwalk.nets.weights import BACKBONE, file_name

    folder = tmp_path_factory.mktemp("backbones")
    save_file(timm.create_model(BACKBONE).state_dict(), folder / file_name(BACKBONE))
    return folder
