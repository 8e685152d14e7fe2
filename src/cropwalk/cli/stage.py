def stage() -> None:
    raise NotImplementedError
