"""Errors that a user can mend."""

from pathlib import Path


class CropwalkError(Exception):
    """A mistake in the input or the options. The message gives the cause and the mend."""


class NoImagesError(CropwalkError):
    """Every image was skipped."""


class FileError(CropwalkError):
    """One file can't be used. A run over many files skips it and finishes the rest."""

    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(path, reason)
        self.path = path
        self.reason = reason

    def __str__(self) -> str:
        return f"{self.path}: {self.reason}"
