def wilt() -> None:
    raise NotImplementedError
