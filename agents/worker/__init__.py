"""The worker: an agent that runs its tasks as real processes, on Linux.

`worker` talks to the daemon, and `runner` takes each task from its order to its ending. A `supervisor`
process stands over each, and everything about the run is in its `folder`, so a new worker can take it back.
"""
