class Weeds: ...


def weeds() -> Weeds:
    raise NotImplementedError
