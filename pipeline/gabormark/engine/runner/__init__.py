"""The one archive runner: shard → frames → step → sink. A `Job` gives the step, and a `Sink` keeps it."""
