"""Filling the renderer's scenes by hand."""

from envwrap.render.scene import Shape


def add_mesh(scene, mesh, position, **members):
    vars(scene).setdefault("meshes", []).append(mesh)  # kept alive, since a geom holds only its address
    size, center = mesh.header["size"], mesh.header["center"]
    scene.add_geom(Shape.MESH, size, position, mesh=mesh.header, center=center, **members)
