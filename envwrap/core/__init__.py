"""The few types and helpers that the layers share. Nothing here imports a simulator or a compiler."""
