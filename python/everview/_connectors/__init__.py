"""Sources and sinks, and the one kind of background job that runs them all."""
