"""`envwrap.evaluate`: a policy's scores on fixed seeds."""
