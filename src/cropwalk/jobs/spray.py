class Spray: ...


def spray() -> Spray:
    raise NotImplementedError
