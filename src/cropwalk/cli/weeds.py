def weeds() -> None:
    raise NotImplementedError
