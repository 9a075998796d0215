from envwrap.core.task import Task


def tasks() -> list[Task]:
    return []
