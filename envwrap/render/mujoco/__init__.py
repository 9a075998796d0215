"""Renders MuJoCo's scenes. It imports MuJoCo alone: no dm_control, no Gymnasium and no batch interface."""
