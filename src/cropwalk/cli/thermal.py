def thermal() -> None:
    raise NotImplementedError
