"""Each task's objects, goal, instructions and waypoints."""
