"""Tiles kept in a scratch file, so that memory doesn't follow the size of a data set."""

from typing import IO

import numpy as np

from cropwalk.core.types import Array, Boxes, Rect, Tile


class TileStore:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._layouts: list[tuple[int, int, np.dtype]] = []
        self.rects: list[Rect] = []
        self.boxes: list[Boxes] = []
        self.weights: list[float] = []

    def __len__(self) -> int:
        return len(self.rects)

    def add(self, tile: Tile) -> None:
        height, width, bands = tile.pixels.shape
        self._layouts.append((self._file.seek(0, 2), bands, tile.pixels.dtype))
        self._file.write(tile.pixels.tobytes())
        self.rects.append(Rect(0, 0, width, height))
        self.boxes.append(tile.boxes)
        self.weights.append(tile.weight)

    def rows(self, index: int, top: int, bottom: int) -> Array:
        """These rows of a tile's pixels."""
        start, bands, dtype = self._layouts[index]
        row_bytes = self.rects[index].width * bands * dtype.itemsize
        self._file.seek(start + top * row_bytes)
        data = self._file.read((bottom - top) * row_bytes)
        return np.frombuffer(data, dtype).reshape(bottom - top, -1, bands)
