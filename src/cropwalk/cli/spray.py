def spray() -> None:
    raise NotImplementedError
