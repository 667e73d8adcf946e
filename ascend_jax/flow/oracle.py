class Blocked(BaseException):
    pass


class Oracle:
    def __init__(self, program, arrays):
        pass

    def use_machine(self, state):
        pass
