class Temperatures: ...


def thermal() -> Temperatures:
    raise NotImplementedError
