"""`envwrap info`, and the page that `envwrap view` writes, in a real browser."""

import json
import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

import envwrap
from envwrap.cli.main import main
from envwrap.data.viewer import page as page_module
from envwrap_tests.support.helpers import lacking
from envwrap_tests.support.toy_datasets import counting, record, two_counts

HOSTILE = '</script><img src=x onerror="window.ran=1"><!-- \x1b[31m /*DATA*/ é'
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
SHOWN_RED = """async () => {
    const image = document.querySelector("figure img");
    const canvas = document.createElement("canvas").getContext("2d");
    await image.decode();
    canvas.drawImage(image, 0, 0);
    return canvas.getImageData(0, 20, 1, 1).data[0];
}"""


def info(path, capsys, *flags):
    assert main(["info", str(path), *flags]) == 0
    return capsys.readouterr().out


def test_info(tmp_path, capsys):
    about = json.loads(info(two_counts(tmp_path), capsys, "--json"))
    assert (about["format"], about["episodes"], about["steps"], about["success_rate"]) == (
        "envwrap",
        2,
        5,
        0.5,
    )
    assert about["lengths"] == {"min": 2, "mean": 2.5, "std": 0.5, "max": 3}
    assert about["returns"] == {"min": 421, "mean": 512, "std": 91, "max": 603}
    assert about["endings"] == {"terminated": 1, "truncated": 1, "unknown": 0}
    state = about["keys"]["observations/state"]
    assert [state[name] for name in ("shape", "dtype", "min", "max")] == [[2], "float32", -12, 12]
    lines = [" ".join(line.split()) for line in info(tmp_path, capsys).splitlines()]
    assert {"success rate 50.0%", "observations/pixels (3, 8, 10) uint8 0 to 255", "steps 5"} <= set(lines)


def test_info_on_what_is_missing_not_finite_or_unprintable(tmp_path, capsys):
    script = counting(2)
    script.observations[HOSTILE] = np.array([np.nan, 3, np.inf])
    script.rewards[0] = np.nan
    source = record(tmp_path / "source", [script])
    about = json.loads(info(source, capsys, "--json"), parse_constant=pytest.fail)
    key = about["keys"][f"observations/{HOSTILE}"]
    assert (key["min"], key["max"], key["not_finite"], about["returns"]["mean"]) == (3, 3, 2, None)
    assert "\x1b" not in info(source, capsys)
    envwrap.convert(source, tmp_path / "out", "rlbench")
    assert json.loads(info(tmp_path / "out", capsys, "--json"))["returns"] is None
    next(source.glob("*.h5")).unlink()
    assert json.loads(info(source, capsys, "--json"))["episodes"] == 0 and "lengths" in info(source, capsys)


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        lacking("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def view(browser, tmp_path):
    page, problems = browser.new_page(), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: problems.append(message.text))
    page.on(
        "request",
        lambda request: request.url.startswith(("data:", path.as_uri())) or problems.append(request),
    )
    path = tmp_path / "page.html"

    def opened(dataset, *flags):
        assert main(["view", str(dataset), "--out", str(path), *flags]) == 0
        page.goto(path.as_uri())
        return page

    yield opened
    page.close()
    assert problems == []


def test_frames_plots_and_the_instruction_move_in_step(view, tmp_path):
    scripts = [counting(4, terminated=True, side=32), counting(2, 10, side=32)]
    for script in scripts:
        script.observations["pixels"] *= 20
        script.infos["lang_goal"] = np.array(["lift", "lift", "drop", "drop", "done"], object)
    page = view(record(tmp_path / "source", scripts))
    assert [row.split() for row in page.locator("#episodes tr").all_inner_texts()] == [
        ["0", "4", "806", "yes"],
        ["1", "2", "421", "no"],
    ]

    def check(count, step, instruction, reward, action):
        assert page.evaluate(SHOWN_RED) == pytest.approx(20 * count, abs=3)
        assert page.inner_text("#instruction") == instruction
        shown = [
            page.locator(f"#{plot} .values span").first.inner_text()
            for plot in ("rewards", "actions", "states")
        ]
        assert shown == [f"reward {reward}", f"action[0] {action}", f"state[0] {count}"]
        assert [line.get_attribute("x1") for line in page.locator(".cursor").all()] == [str(step)] * 3

    check(0, 0, "lift", 200, 100)
    page.fill("#scrubber", "2")
    check(2, 2, "drop", 202, 102)
    plot = page.locator("#rewards svg")
    plot.click(position={"x": plot.bounding_box()["width"] / 4, "y": 9})
    check(1, 1, "lift", 201, 101)
    page.click("#play")
    page.get_by_text("Final observation").wait_for()
    check(4, 4, "done", "none", "none")
    page.click("#episodes tr:nth-child(2)")
    page.keyboard.press("ArrowRight")
    check(11, 1, "lift", 211, 111)


def test_a_datasets_text_stays_text(view, tmp_path):
    script = counting(1)
    script.observations = {HOSTILE: script.observations["pixels"], f"{HOSTILE}!": np.array([np.nan, 1])}
    script.actions, script.reset_info = {HOSTILE: script.actions}, {"lang_goal": HOSTILE}
    page = view(record(tmp_path / "<b>&amp;", [script]))
    assert page.text_content("#instruction") == page.text_content("figcaption") == HOSTILE
    assert (
        page.title() == "<b>&amp;"
        and page.locator("img").count() == 1
        and page.evaluate("window.ran") is None
    )
    assert page.text_content("#states .values span") == f"{HOSTILE}! not finite"


def test_a_dataset_without_frames_rewards_or_final_observations(view, tmp_path):
    envwrap.convert(two_counts(tmp_path / "source"), tmp_path / "a", "rlbench", keys=["state"])
    envwrap.convert(tmp_path / "a", tmp_path / "b", "zarr")
    page = view(tmp_path / "b", "--start", "1")
    assert page.inner_text("#facts") == "2 steps, no rewards, ending not recorded, no frames"
    assert page.is_hidden("#rewards") and page.get_attribute("#scrubber", "max") == "1"
    assert "1 of 2 episodes" in page.inner_text("#notes")


@pytest.mark.slow
def test_the_page_has_a_limit_and_says_so(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(page_module, "PAGE_BYTES", 20_000)
    monkeypatch.chdir(tmp_path)
    record(tmp_path / "long", [counting(60), counting(60)])
    assert main(["view", "long"]) == 0
    printed, size = capsys.readouterr().out, (tmp_path / "long.html").stat().st_size
    assert "no room for the later frames" in printed and "1 of 2 episodes" in printed and size < 40_000
    for flags, words in [
        ("", "--overwrite"),
        ("--out long/envwrap.json --overwrite", ".html"),
        ("--start 2", "0 to 1"),
    ]:
        assert main(["view", "long", *flags.split()]) == 1
        assert words in capsys.readouterr().err
