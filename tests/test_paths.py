"""Files and folders as they are on users' computers."""

import os
import shutil

import numpy as np
import pytest
from helpers import command, rows, with_card, write, write_raster

import cropwalk


def test_any_script_works_in_paths_and_no_text_has_the_default_encoding(model, mosaic, tmp_path):
    home = tmp_path / "田间 #1 [é] 50%"
    named = with_card(model, home / "模型", classes=["枯死", "变色"])
    image, out = shutil.copy(mosaic, home / "林.TIF"), home / "结果"
    strict = os.environ | {"PYTHONWARNDEFAULTENCODING": "1", "PYTHONIOENCODING": "ascii"}
    run = command("predict", named, image, "-o", out, env=strict)
    assert run.returncode == 0, run.stderr
    warned = [line for line in run.stderr.splitlines() if "EncodingWarning" in line]
    assert not [line for line in warned if line.startswith(cropwalk.__path__[0])]
    found = {(row["image"], row["label"]) for row in rows(out / "results.csv")}
    assert found == {("林.TIF", "枯死"), ("林.TIF", "变色")}


@pytest.mark.skipif(os.name == "nt", reason="GIS files may have any path on Windows")
def test_a_folder_that_cannot_hold_a_map_keeps_its_survey(model, mosaic, tmp_path):
    with pytest.raises(cropwalk.CropwalkError, match="has a ! or ; in its path"):
        cropwalk.predict(model, mosaic, tmp_path / "now!")
    assert (tmp_path / "now!/run.sqlite").exists()
    assert cropwalk.predict(model, mosaic, (tmp_path / "now!").rename(tmp_path / "now")).map


def test_check_finds_a_mosaic_that_was_copied_in_part(tmp_path):
    for name in ("whole", "cut"):
        path = write_raster(tmp_path / f"{name}.tif", np.ones((2100, 2100, 1), np.uint8))
        write(tmp_path / f"{name}.txt", "0 0.1 0.1 0.02 0.02")
    os.truncate(path, path.stat().st_size - 100_000)
    assert [error.path for error in cropwalk.check(tmp_path).skipped] == [path]
