"""Programs that draw with MuJoCo's OpenGL and know nothing of envwrap. Each yields named images.

Run as a script, this saves them all in an .npz file. It must not import envwrap.
"""

import re
import sys
from pathlib import Path

import numpy as np

XML = """
<mujoco>
  <visual><global offwidth="96" offheight="64"/></visual>
  <asset>
    <texture name="check" type="2d" builtin="checker" width="16" height="16" rgb1=".2 .3 .6" rgb2=".7 .7 .7"/>
    <material name="floor" texture="check" texrepeat=".5 .5" texuniform="true"/>
    <mesh name="spike" vertex="-.3 -.3 0  .3 -.3 0  0 .3 0  0 0 .6"/>
    <hfield name="hill" nrow="4" ncol="4" size=".4 .4 .5 .05"/>
  </asset>
  <worldbody>
    <light pos="1 -1 3" dir="-1 1 -3" directional="true"/>
    <camera name="front" pos="0 -2 1.3" xyaxes="1 0 0 0 .5 .8"/>
    <camera name="side" pos="2 0 1.3" xyaxes="0 1 0 -.5 0 .8"/>
    <camera name="top" pos="0 0 3" fovy="2.5" projection="orthographic"/>
    <geom type="plane" size="0 0 .3" material="floor"/>
    <geom type="mesh" mesh="spike" pos="-.8 0 0" rgba=".2 .8 .3 1"/>
    <geom type="hfield" hfield="hill" pos=".8 .2 .06" rgba=".8 .7 .2 1"/>
    <site type="box" size=".2 .1 .2" pos=".3 -.7 .3" rgba="0 1 1 .4"/>
    <body pos="0 0 .8">
      <freejoint/><geom type="box" size=".3 .2 .2" euler="20 10 30" rgba=".9 .3 .2 1"/>
    </body>
  </worldbody>
</mujoco>
"""
HEIGHT, WIDTH = 64, 96


def gl_drivers():
    return set(re.findall(r"/lib(?:E?GL|GLX|OpenGL|OSMesa)\S*", Path("/proc/self/maps").read_text()))


def load():
    import mujoco

    model = mujoco.MjModel.from_xml_string(XML)
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    return model, data


def with_renderer(renderer_class=None):
    import mujoco

    model, data = load()
    option, moved = mujoco.MjvOption(), mujoco.MjvCamera()
    option.sitegroup[:], moved.distance, moved.azimuth = 0, 3, 200
    with (renderer_class or mujoco.Renderer)(model, HEIGHT, WIDTH) as renderer:
        for name, camera in {"name": "front", "index": 1, "flat": "top", "free": -1, "own": moved}.items():
            renderer.update_scene(data, camera)
            yield f"{name} rgb", renderer.render()
            renderer.enable_depth_rendering()
            yield f"{name} metres", renderer.render()
            renderer.enable_segmentation_rendering()
            yield f"{name} ids", renderer.render()
            renderer.disable_segmentation_rendering()
        renderer.update_scene(data, "front", option)
        scene = renderer.scene
        marker = mujoco.mjtGeom.mjGEOM_SPHERE, [0.3] * 3, [0, -0.6, 0.4], np.eye(3).ravel(), [1, 0, 1, 1]
        mujoco.mjv_initGeom(scene.geoms[scene.ngeom], *marker)
        scene.ngeom += 1
        scene.flags[mujoco.mjtRndFlag.mjRND_SHADOW] = False
        yield "option, marker and flag rgb", renderer.render()


def with_mjr_calls():
    import mujoco
    from mujoco import MjrContext, MjrRect, mjr_readPixels, mjr_render

    model, data = load()
    gl = mujoco.GLContext(WIDTH, HEIGHT)
    gl.make_current()
    context, whole = MjrContext(model, 100), MjrRect(0, 0, WIDTH, HEIGHT)
    mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, context)
    scene, camera = mujoco.MjvScene(model, 100), mujoco.MjvCamera()

    def update(index):
        camera.type, camera.fixedcamid = mujoco.mjtCamera.mjCAMERA_FIXED, index
        mujoco.mjv_updateScene(model, data, mujoco.MjvOption(), None, camera, 7, scene)

    def draw(index, viewport=whole):
        update(index)
        mjr_render(viewport=viewport, scn=scene, con=context)

    def read(name, viewport=whole):
        size = viewport.height, viewport.width
        rgb, depth = np.zeros(3 * size[0] * size[1], np.uint8), np.zeros(size, np.float32)
        mjr_readPixels(rgb, depth, viewport, context)
        return [(f"{name} rgb", rgb.reshape(*size, 3)), (f"{name} buffer", depth)]

    for index in (0, 2):
        for encoding in (mujoco.mjtDepthMap.mjDEPTH_ZEROFAR, mujoco.mjtDepthMap.mjDEPTH_ZERONEAR):
            context.readDepthMap = encoding
            draw(index)
            yield from read(f"camera {index} {encoding.name}")
    draw(0)
    update(1)
    yield from read("the scene changes before the read")
    draw(1, MjrRect(40, 20, 70, 36))
    yield from read("an inset that leaves the buffer")
    yield from read("a part", MjrRect(10, 5, 70, 50))
    camera.type, camera.distance, camera.elevation = mujoco.mjtCamera.mjCAMERA_FREE, 4, -5
    mujoco.mjv_updateScene(model, data, mujoco.MjvOption(), None, camera, 7, scene)
    mjr_render(whole, scene, context)
    patch = np.full(20 * 50 * 3, 250, np.uint8), None, MjrRect(5, 8, 20, 50), context
    mujoco.mjr_drawPixels(*patch)
    yield read("pixels go behind the scene")[0]
    mujoco.mjr_overlay(0, 0, whole, "", "", context)
    mujoco.mjr_drawPixels(*patch)
    yield read("pixels go in front after an overlay")[0]

    draw(0)
    model.tex_data[::3] = 255
    model.mesh_vert[:] *= 1.5
    model.hfield_data[:] = np.linspace(0, 1, 16)
    mujoco.mjr_uploadTexture(model, context, 0)
    yield from read("an upload before the read")
    draw(0)
    yield from read("only the texture is uploaded")
    mujoco.mjr_uploadMesh(model, context, 0)
    mujoco.mjr_uploadHField(model, context, 0)
    draw(0)
    yield from read("all is uploaded")

    mujoco.mjr_resizeOffscreen(120, 80, context)
    mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, context)
    context.readPixelFormat = 0x80E0
    draw(0, mujoco.mjr_maxViewport(context))
    mujoco.mjr_finish()
    yield from read("resized, and BGR", mujoco.mjr_maxViewport(context))
    context.free()
    gl.free()


def with_dm_control():
    from dm_control import mujoco

    physics = mujoco.Physics.from_xml_string(XML)
    option = mujoco.wrapper.MjvOption()
    option.geomgroup[0] = 0

    def enlarge(physics, scene):
        scene.geoms[-1].size *= 2

    for camera in ("front", 1, -1):
        yield f"{camera} rgb", physics.render(HEIGHT, WIDTH, camera)
        yield f"{camera} metres", physics.render(HEIGHT, WIDTH, camera, depth=True)
        yield f"{camera} ids", physics.render(HEIGHT, WIDTH, camera, segmentation=True)
    physics.model.vis.global_.azimuth += 60
    yield "the free camera has turned rgb", physics.render(HEIGHT, WIDTH)
    yield "option rgb", physics.render(HEIGHT, WIDTH, scene_option=option)
    yield "flags rgb", physics.render(HEIGHT, WIDTH, render_flag_overrides={"shadow": False})
    yield "callback rgb", physics.render(HEIGHT, WIDTH, scene_callback=enlarge)
    physics.model.tex_data[::3] = 255
    with physics.contexts.gl.make_current() as gl:
        gl.call(mujoco.mjr_uploadTexture, physics.model.ptr, physics.contexts.mujoco.ptr, 0)
    yield "uploaded rgb", physics.render(HEIGHT, WIDTH)
    physics.reload_from_xml_string(XML.replace(".9 .3 .2", ".2 .3 .9"))
    yield "reloaded rgb", physics.render(HEIGHT, WIDTH)
    physics.free()


def with_gymnasium():
    import gymnasium

    with gymnasium.make("Hopper-v5", render_mode="rgb_array", height=HEIGHT, width=WIDTH) as env:
        env.reset(seed=0)
        # With multisampling, OpenGL's depth is from off the pixel's centre, which counts near the horizon.
        env.unwrapped.model.vis.quality.offsamples = 0
        yield "rgb", env.render()
        viewer = env.unwrapped.mujoco_renderer.viewer
        yield from zip(("both rgb", "both buffer"), viewer.render("rgbd_tuple"), strict=True)


PROGRAMS = (with_renderer, with_mjr_calls, with_dm_control, with_gymnasium)


def mismatch(name, image, expected):
    """Say how an image differs from OpenGL's by more than edges do. A name's last word gives its kind."""
    if (image.shape, image.dtype) != (expected.shape, expected.dtype):
        return f"{image.shape} {image.dtype}"
    kind, difference = name.split()[-1], np.abs(image.astype(float) - expected)
    if kind == "rgb":
        far_off = (difference.max(-1) > 32).mean()
        return (difference.mean(), far_off) if difference.mean() > 1.5 or far_off > 0.01 else None
    if kind == "buffer":  # nearly all values are close to the far end, be it 0 or 1
        expected = np.minimum(expected, 1 - expected)
    # OpenGL takes a colour image's depth from a sample that is off the pixel's centre.
    wrong = difference.any(-1) if kind == "ids" else difference > 0.03 * expected
    return wrong.mean() if wrong.mean() > (0.005 if kind == "ids" else 0.05) else None


if __name__ == "__main__":
    images = {f"{program.__name__} {name}": image for program in PROGRAMS for name, image in program()}
    np.savez(sys.argv[1], **images)
    print(bool(gl_drivers()))
