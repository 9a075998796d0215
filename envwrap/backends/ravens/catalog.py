from envwrap.core.task import Task


def tasks() -> list[Task]:
    return []


def aliases() -> dict[str, str]:
    return {}
