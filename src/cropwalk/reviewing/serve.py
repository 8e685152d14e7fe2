class Review: ...


def review() -> Review:
    raise NotImplementedError
