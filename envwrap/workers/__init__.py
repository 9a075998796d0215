"""Worker processes, for vector envs and for jobs. This layer knows nothing of envs.

A worker holds one object, its handler. The parent sends a command, which is a tuple of arguments, and the
worker replies with the result of `handler(*command)` or with the exception that the call raised.
"""
