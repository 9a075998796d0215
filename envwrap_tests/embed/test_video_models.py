"""The published models: against transformers on real weights, and against upstream on seeded ones."""

import argparse
import copy
import functools
import http.server
import json
import pickle
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest

import envwrap
from envwrap.cli.main import main
from envwrap.compat import genrl
from envwrap.core.extras import require_installed
from envwrap.embed import catalog, load_model
from envwrap_tests.support.helpers import assert_same, lacking, random_actions
from envwrap_tests.support.seeded_checkpoints import TEXTS, seeded_clips, seeded_tensor
from envwrap_tests.support.toy_models import watch

UPSTREAM = json.loads(Path(__file__).with_name("seeded_checkpoints.json").read_text())
XCLIP = "microsoft/xclip-base-patch32"
CLOSE = 1e-4


@pytest.fixture(scope="module", autouse=True)
def torch():
    try:
        for library in catalog.LIBRARIES:
            require_installed(library, "embed")
    except ImportError as error:
        lacking(str(error))
    import torch

    # Threads of parallel test processes would fight for the cores.
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield torch
    torch.set_num_threads(threads)


def fetch(*files):
    from envwrap.embed.hub import download

    try:
        return [download(file, "") for file in files]
    except OSError as error:
        lacking(str(error))


@functools.cache
def tensors_of(name):
    return {key: seeded_tensor(key, shape) for key, shape in UPSTREAM[name]["shapes"].items()}


@pytest.fixture
def save(tmp_path, monkeypatch, torch):
    """Makes the models small, and writes a checkpoint."""
    for name, case in UPSTREAM.items():
        monkeypatch.setitem(catalog.MODELS, name, catalog.MODELS[name]._replace(sizes=case["sizes"]))

    def write(saved, name="my wéights.pth"):
        torch.save(saved, tmp_path / name)
        return tmp_path / name

    return write


@pytest.mark.slow
@pytest.mark.parametrize(("name", "key"), [("viclip", "model"), ("internvideo2", "module")])
def test_embeddings_equal_upstreams(save, name, key):
    case, model = UPSTREAM[name], load_model(name, weights=save({key: tensors_of(name)}), device="cpu")
    assert_same(model.embed_clips(seeded_clips(case["side"])), np.array(case["clips"]), CLOSE)
    fetch(catalog.MODELS[name].tokenizer)
    assert_same(model.embed_texts(TEXTS), np.array(case["texts"]), CLOSE)
    with pytest.raises(ValueError, match=r"at most (32|40) tokens"):
        model.embed_texts(["walk " * 40])


def test_the_full_sizes_are_upstreams(torch):
    """The counts are of upstream's own models, less the temperature."""
    from envwrap.embed.viclip import ViClip

    for name, count in {"viclip": 149_603_840, "viclip-l14": 427_590_144}.items():
        with torch.device("meta"):
            network = ViClip(**catalog.MODELS[name].sizes)
        assert sum(tensor.numel() for tensor in network.state_dict().values()) == count


class Settings(dict):
    """As upstream's training script keeps them: both as items and as attributes."""

    def __init__(self, **settings):
        super().__init__(settings)
        vars(self).update(settings)


class Call:
    """Plain unpickling would make this call."""

    def __init__(self, function, *arguments):
        self.call = function, arguments

    def __reduce__(self):
        return self.call


def test_checkpoints_load_as_they_are_saved_and_run_no_code(save, tmp_path, torch):
    from safetensors.torch import save_file

    tensors, clips = tensors_of("viclip"), seeded_clips(224)[:1]
    extras = {
        "config": Settings(frames=Settings(count=8)),
        "hook": Call(shutil.copyfile, __file__, str(tmp_path / "ran")),
        "args": argparse.Namespace(lr=1),
        "best": np.float64(1),
        "log": np.ones(2),
    }
    save_file(tensors, tmp_path / "model.safetensors")
    parallel = {f"module.{key}": tensor for key, tensor in tensors.items()}
    for path in (tmp_path, save(parallel, "bare.pt"), save({"model": tensors, **extras})):
        assert_same(
            load_model("viclip", weights=path).embed_clips(clips)[0],
            np.array(UPSTREAM["viclip"]["clips"][0]),
            CLOSE,
        )
    with pytest.raises(ValueError, match="unsafe to load"):
        load_model(
            "viclip", weights=save({"model": tensors, "hook": Call(Path.touch, tmp_path / "ran")}, "hook.pt")
        )
    assert not (tmp_path / "ran").exists()
    halved = load_model(
        "viclip", weights=save({key: tensor.half() for key, tensor in tensors.items()}, "half.pt")
    )
    assert halved.embed_clips(clips)[0] @ UPSTREAM["viclip"]["clips"][0] > 0.9999


@pytest.mark.parametrize("name", UPSTREAM)
def test_a_checkpoint_that_does_not_fit_is_refused(save, name, torch):
    tensors = tensors_of(name)
    key = next(key for key in tensors if "blocks.1.mlp" in key)
    others = {
        "1 missing": {each: tensor for each, tensor in tensors.items() if each != key},
        "1 of another shape": tensors | {key: torch.zeros(3)},
        "1 not floating": tensors | {key: tensors[key].char()},
        "1 left over": tensors | {key.replace("blocks.1", "blocks.2"): tensors[key]},
        "missing": tensors_of(next(other for other in UPSTREAM if other != name)),
    }
    for reason, other in others.items():
        with pytest.raises(ValueError, match=f"does not fit {name}.*{reason}"):
            load_model(name, weights=save({"model": other}))


def test_a_file_that_is_no_checkpoint_is_refused(save, tmp_path):
    whole = save({"model": tensors_of("viclip")}).read_bytes()
    for content in (b"", whole[: len(whole) // 2], b"version https://git-lfs.github.com/spec/v1\n"):
        (tmp_path / "bad.pth").write_bytes(content)
        with pytest.raises(ValueError, match=r"bad\.pth is not a whole"):
            load_model("viclip", weights=tmp_path / "bad.pth")
    with pytest.raises(ValueError, match="no named tensors"):
        load_model("viclip", weights=save([1, 2]))
    with pytest.raises(FileNotFoundError, match=r"OpenGVLab/ViCLIP-B-16-hf.*embed_weights="):
        load_model("viclip", weights=tmp_path / "none.pth")


@pytest.mark.parametrize(
    ("status", "code", "reason"),
    [(401, "GatedRepo", "gated"), (404, "EntryNotFound", "404"), (0, "", "refused")],
)
def test_a_failed_download_names_the_reason_and_the_remedy(
    tmp_path, monkeypatch, capfd, status, code, reason
):
    import huggingface_hub

    class Hub(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response_only(status)
            self.send_header("X-Error-Code", code)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Hub) as server:
        url = functools.partial(huggingface_hub.hf_hub_url, endpoint=f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr(huggingface_hub, "hf_hub_url", url)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", tmp_path)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
        threading.Thread(target=server.handle_request if status else server.server_close, daemon=True).start()
        assert main(["rollout", "counter", "--embed", "internvideo2", "--time-limit", "1"]) == 1
    (message,) = capfd.readouterr().err.splitlines()
    assert all(
        part in message for part in ("OpenGVLab/InternVideo2-Stage2_1B", reason, "with --embed-weights for")
    )


def test_one_copy_for_each_device_and_precision(save, make, torch):
    path, clips = save(tensors_of("viclip")), seeded_clips(32)[:1]
    random_state = torch.get_rng_state()
    model = load_model("viclip", weights=path, device="cpu")
    assert torch.equal(random_state, torch.get_rng_state())
    env = make("dmc_pendulum_swingup", embed="viclip", embed_weights=path, embed_device=torch.device("cpu"))
    for other in (env, make(**envwrap.recipe(env) | {"embed_device": "cpu"}), copy.deepcopy(env)):
        assert other.get_wrapper_attr("video_model") is model
    assert pickle.loads(pickle.dumps(model)) is model
    coarse = load_model("viclip", weights=path, device="cpu", precision="bfloat16").embed_clips(clips)
    assert coarse.dtype == np.float32 and 0.99 < coarse[0] @ model.embed_clips(clips)[0] < 1 - 1e-6
    with pytest.raises(ValueError, match="cannot use the device 'cuda:99'"):
        load_model("viclip", weights=path, device="cuda:99")
    with pytest.raises(ValueError, match="must be uint8"):
        model.embed_clips(clips[:, :7])


def test_a_tokenizer_beside_the_weights_is_checked_and_used(save, tmp_path):
    ours, other = fetch(*(catalog.MODELS[name].tokenizer for name in ("viclip", "internvideo2")))
    model = load_model("viclip", weights=save(tensors_of("viclip")))
    shutil.copyfile(other, tmp_path / "tokenizer.json")
    with pytest.raises(ValueError, match="not viclip's tokenizer"):
        model.embed_texts(TEXTS)
    shutil.copyfile(ours, tmp_path / "tokenizer.json")
    assert_same(model.embed_texts(TEXTS), np.array(UPSTREAM["viclip"]["texts"]), CLOSE)


def test_genrls_drop_in_runs_internvideo2(save):
    path = save({"module": tensors_of("internvideo2")})
    env = genrl.make("kitchen_kettle", "pixels", 2, 0, 16, True, False, "cpu", embed_weights=path)
    seen = [env.reset()[1], *(env.step(action)[1] for action in random_actions(env.act_space["action"], 7))]
    vectors, key = copy.deepcopy(env).process_accumulate()
    frames = np.array([obs["observation"] for obs in seen])
    assert (key, env.obs_space[key].shape, len(vectors)) == ("clip_video", (16,), 8)
    assert_same(
        vectors[7], load_model("internvideo2", weights=path, device="cpu").embed_clips(frames[None])[0], CLOSE
    )


@pytest.fixture(scope="module")
def xclip():
    published = catalog.MODELS["xclip"]
    fetch(published.weights, published.tokenizer)
    return {"embed": "xclip", "embed_device": "cpu"}


@pytest.fixture(scope="module")
def transformers_own(xclip):
    from transformers import AutoProcessor, XCLIPModel

    try:
        return XCLIPModel.from_pretrained(XCLIP), AutoProcessor.from_pretrained(XCLIP)
    except OSError as error:
        lacking(str(error))


@pytest.mark.slow
@pytest.mark.parametrize("size", [64, (240, 320)])
def test_xclip_equals_transformers_own(make, xclip, transformers_own, torch, size):
    text = "A robot walking"
    prompt = ("prompt_reward", {"text": text})
    env = make(
        "dmc_walker_walk", obs_type="pixels", img_size=size, action_repeat=4, wrappers=[prompt], **xclip
    )
    seen, _ = watch(env, 6)
    observation, reward, *_ = env.step(env.action_space.sample())
    frames = [frame.transpose(1, 2, 0) for frame in (*seen["pixels"], observation["pixels"])]
    theirs, processor = transformers_own
    words = processor.tokenizer([text], return_tensors="pt")
    with torch.no_grad():
        video = theirs(**words, **processor.image_processor(frames, return_tensors="pt")).video_embeds[0]
        similarity = torch.cosine_similarity(theirs.get_text_features(**words).pooler_output, video)
    assert observation["clip_video"] @ video.numpy() > 0.999
    assert reward == pytest.approx(similarity.item(), abs=1e-3)


@pytest.mark.slow
def test_per_step_deferred_and_offline_agree_on_real_weights(xclip, tmp_path):
    rollout = [
        "rollout",
        "dmc_cheetah_run",
        "--obs-type",
        "pixels",
        "--action-repeat",
        "4",
        "--time-limit",
        "32",
    ]
    embed = ["--embed", "xclip", "--embed-device", "cpu"]
    ways = {"each": embed, "deferred": [*embed, "--embed-deferred"], "offline": []}
    for way, flags in ways.items():
        assert main([*rollout, "--seed", "0", "--record", str(tmp_path / way), *flags]) == 0
    assert main(["embed", str(tmp_path / "offline"), "--model", "xclip", "--device", "cpu"]) == 0
    each, *others = (envwrap.load(tmp_path / way)[0].observations["clip_video"] for way in ways)
    assert_same(others, [each, each], CLOSE)
    assert_same(np.linalg.norm(each, axis=1), np.array([0.0] * 7 + [1.0] * 2), 1e-6)
    assert np.abs(each[7] - each[8]).max() > 10 * CLOSE
