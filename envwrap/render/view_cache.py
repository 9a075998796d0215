"""Gives each camera a view of its own, for callers that do not say which camera an image is for."""

from collections import OrderedDict
from typing import TypeAlias

from envwrap.render.scene import CAMERA, Scene
from envwrap.render.view import View

_Key: TypeAlias = tuple[tuple[int, int, int], bytes]  # the height, width and parts; the bytes of a camera

MAX_CAMERAS = 8
_MAX_REMEMBERED = 64
_POSITION = CAMERA.offset("position")


class ViewCache:
    """Views of one scene, for up to `MAX_CAMERAS` cameras. The choice of a view affects only the speed.

    A camera is known by its pose. A pose that comes a second time gets a view, which keeps its tiles. So does
    an orientation, which keeps the sky of a camera that follows a body. Others share a view for each size.
    """

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.camera = scene.header["camera"]
        self._camera_bytes = self.camera.view("u1")
        self._views: OrderedDict[_Key, list[View]] = OrderedDict()  # the least recently used comes first
        self._seen: OrderedDict[_Key, None] = OrderedDict()

    def for_camera(self, height: int, width: int, parts: int = 1) -> list[View]:
        """Return the views for the scene's present camera, one for each part of the image."""
        camera, shape = self._camera_bytes.tobytes(), (height, width, parts)
        for key in ((shape, camera), (shape, camera[:_POSITION])):
            if key in self._views or key in self._seen:
                return self._get(key)
            self._seen[key] = None
            if len(self._seen) > _MAX_REMEMBERED:
                self._seen.popitem(last=False)
        return self._get((shape, b""))

    def shared(self, height: int, width: int) -> View:
        """Return the view that the cameras of one size share."""
        return self._get(((height, width, 1), b""))[0]

    def _get(self, key: _Key) -> list[View]:
        """Return the views for a key. New ones take over from the least recently used if there is no room."""
        if key in self._views:
            self._views.move_to_end(key)
            return self._views[key]
        height, width, parts = key[0]
        old_key, views = self._views.popitem(last=False) if len(self._views) > MAX_CAMERAS else ((None,), [])
        if old_key[0] != key[0]:
            views = [View(self.scene, height, width, (part, parts)) for part in range(parts)]
        self._views[key] = views
        return views
