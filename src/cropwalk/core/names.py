"""The order of names, as people count."""

import re


def counted(name: str) -> str:
    """A key that sorts `tree 9` before `tree 10`."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)
