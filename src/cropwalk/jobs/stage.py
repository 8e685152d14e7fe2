class Stages: ...


def stage() -> Stages:
    raise NotImplementedError
