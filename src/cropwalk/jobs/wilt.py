class Trees: ...


def wilt() -> Trees:
    raise NotImplementedError
