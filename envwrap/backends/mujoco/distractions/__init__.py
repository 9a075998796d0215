"""The option `distractions`. It edits MuJoCo's list of things to draw, and never the model or its data.

An env's `looks.LOOK` holds the present draws. `scene_edits` applies them to an `mjvScene`, which any renderer
can then draw. For a background, the scene is drawn a second time in plain white. That silhouette says how
much of a frame from `clips` shows in each pixel, and `blending` adds it. `state.Distractions` holds it all.
"""
