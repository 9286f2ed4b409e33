"""diffusers/edit, against diffusers itself."""

import functools
import json
import shutil

import diffusers
import numpy as np
import pytest
import redraft
import torch
from driver import noise
from edit import Edit
from harness import ROOT
from in_process import answers, setup
from PIL import Image
from redraft.pictures import flattened, white_where_marked
from stock import stock

SEED = 2**64 - 3
PICTURE = noise(32, 32)
MASK = Image.fromarray(np.tri(32, dtype=bool)).convert("RGB")
SIZE = {"width": 32, "height": 32}


def editor(checkpoint, **options):
    manifest = ROOT / "manifests/diffusers.toml"
    model = Edit(setup(manifest, "edit", checkpoint=str(checkpoint), **{"steps": 2} | options))

    def edit(*images, mask=None):
        item = redraft.Item({"instruction": "a fox", "images": images, "mask": mask}, seed=SEED)
        return answers(model, [item])[0]

    return edit


def directly(kind, checkpoint, **arguments):
    pipeline = stock(checkpoint, kind=kind)
    generator = torch.Generator().manual_seed(SEED)
    torch.manual_seed(SEED)
    return pipeline(
        prompt="a fox", num_inference_steps=2, generator=generator, output_type="pil", **arguments
    )


def test_one_checkpoint_draws_edits_and_inpaints(saved):
    edit = editor(saved("sd"), guidance=3.0, arguments={"strength": 0.6}, **SIZE)
    edited = {"image": PICTURE, "strength": 0.6}
    for ours, kind, arguments in [
        (edit(), "", SIZE),
        (edit(PICTURE), "Img2Img", edited),
        (edit(PICTURE, mask=MASK), "Inpaint", edited | SIZE | {"mask_image": MASK}),
    ]:
        theirs = directly(
            f"StableDiffusion{kind}Pipeline", saved("sd"), guidance_scale=3.0, **arguments
        )
        assert ours == {"image": theirs.images[0]}
    assert edit(noise(64, 48))["image"].size == (32, 32)


@pytest.mark.parametrize("images", [[], [PICTURE]])
def test_kontext_keeps_the_size_asked_for(saved, images):
    ours = editor(saved("kontext"), arguments={"_auto_resize": False}, **SIZE)(*images)
    arguments = SIZE | {"max_area": 1024, "_auto_resize": False, "image": next(iter(images), None)}
    assert ours["image"] == directly("FluxKontextPipeline", saved("kontext"), **arguments).images[0]
    assert ours["image"].size == (32, 32)


def test_kontext_gives_the_shape_of_its_picture(saved):
    edit = editor(saved("kontext"), arguments={"_auto_resize": False, "max_area": 1024})
    assert edit(noise(128, 32))["image"].size == (64, 16)
    assert edit(noise(8, 32))["image"].size == (16, 64)
    assert edit()["image"].size == (32, 32)


def test_an_inpainter_gives_the_shape_of_its_picture(saved):
    """At the area of its own square, which is 16 by 16."""
    wide = noise(128, 32)
    assert editor(saved("sd"))(wide, mask=MASK.resize(wide.size))["image"].size == (32, 8)


def test_qwen_image_21_takes_several_pictures(saved):
    images, small = [PICTURE, noise(64, 32, seed=1)], {"output_resolution": 128}
    ours = editor(saved("qwen_21"), arguments=small)(*images)
    theirs = directly("QwenImage21Pipeline", saved("qwen_21"), image=images, **small)
    assert ours["image"] == theirs.images[0]


@pytest.mark.parametrize("used", [0, 1])
def test_a_pipeline_that_would_drop_a_picture_is_refused_several(saved, monkeypatch, used):
    kind = diffusers.StableDiffusionInstructPix2PixPipeline

    @functools.wraps(kind.__call__)
    def with_one(self, image, whole=kind.__call__, **arguments):
        return whole(self, image=image[used], **arguments)

    monkeypatch.setattr(kind, "__call__", with_one)
    with pytest.raises(redraft.BadInput, match="takes one picture, and was given 2$"):
        editor(saved("pix2pix"))(PICTURE, noise(32, 32, seed=1))


def test_qwen_edit_draws_a_first_picture_with_its_sibling(saved):
    ours = editor(saved("qwen_edit"), guidance=2.0, **SIZE)()
    arguments = SIZE | {"true_cfg_scale": 2.0, "negative_prompt": " "}
    assert ours["image"] == directly("QwenImagePipeline", saved("qwen_edit"), **arguments).images[0]


def test_qwen_edit_plus_takes_several_pictures(saved, small_inputs):
    images = [PICTURE, noise(40, 32, seed=1)]
    ours = editor(saved("qwen_edit_plus"), guidance=1.0, **SIZE)(*images)
    theirs = directly("QwenImageEditPlusPipeline", saved("qwen_edit_plus"), image=images, **SIZE)
    assert ours["image"] == theirs.images[0]


def test_a_video_gives_frames(saved):
    ours = editor(saved("wan"), arguments={"num_frames": 5}, **SIZE)(PICTURE)
    theirs = directly("WanImageToVideoPipeline", saved("wan"), image=PICTURE, num_frames=5, **SIZE)
    assert ours == {"frames": theirs.frames[0], "image": theirs.frames[0][4]}


def test_a_withheld_picture_is_a_refusal(saved):
    with pytest.raises(redraft.Refused, match="safety checker"):
        editor(saved("sd_checked"))()


@pytest.mark.parametrize(
    ("name", "images", "mask", "words"),
    [
        ("pix2pix", [], None, "need a picture"),
        ("pix2pix", [PICTURE], MASK, "takes no mask"),
        ("pix2pix", [PICTURE] * 2, None, "takes one picture, and was given 2"),
        ("sd", [PICTURE] * 2, None, "takes one picture, and was given 2"),
        ("qwen_edit", [PICTURE] * 2, None, "takes one picture, and was given 2"),
        ("sd_inpaint", [PICTURE], None, "needs a picture and a `mask`"),
        ("sd", [], MASK, "no picture for it"),
        ("sd", [noise(16, 16)], MASK, "the mask is 32x32"),
        ("sd", [PICTURE], Image.new("RGB", (32, 32)), "no part of the mask is white"),
        ("sd", [PICTURE], Image.new("RGBA", (32, 32)), "part of the mask is transparent"),
    ],
)
def test_pictures_that_a_pipeline_cannot_take(saved, name, images, mask, words):
    with pytest.raises(redraft.BadInput, match=words):
        editor(saved(name))(*images, mask=mask)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"arguments": {"strenght": 0.5}}, "did you mean 'strength'"),
        ({"arguments": {"num_inference_steps": 3}}, "already set"),
        ({"arguments": {"output_type": "np"}}, "already set"),
        ({"width": 32}, "both"),
    ],
)
def test_a_bad_option_is_named(saved, options, words):
    with pytest.raises(redraft.BadInput, match=words) as caught:
        editor(saved("sd"), **options)
    assert [caught.value.option] == list(options)


def test_a_folder_with_no_pipeline_is_refused(saved):
    with pytest.raises(redraft.BadInput, match="model_index.json"):
        editor(saved("clip"))


def test_masks_and_transparency():
    def row(*pixels):
        return Image.fromarray(np.array([pixels], np.uint8))

    greys = row([127] * 3, [128] * 3)
    assert white_where_marked(greys, (2, 1), "white").tobytes() == b"\x00\xff"
    assert white_where_marked(greys, (2, 1), "black").tobytes() == b"\xff\x00"
    holed = row([9, 9, 9, 0], [9, 9, 9, 255])
    assert white_where_marked(holed, (2, 1), "transparent").tobytes() == b"\xff\x00"
    assert flattened(holed) == row([255] * 3, [9] * 3)


def test_a_picture_of_nan_fails_rather_than_turning_black(saved, tmp_path):
    pipeline = diffusers.StableDiffusionPipeline.from_pretrained(saved("sd"))
    pipeline.vae.decoder.conv_out.bias.data.fill_(torch.nan)
    pipeline.save_pretrained(tmp_path)
    with pytest.raises(redraft.BadInput, match="NaN"):
        editor(tmp_path, **SIZE)()


def test_code_that_comes_with_a_checkpoint_is_not_run(saved, tmp_path):
    folder = shutil.copytree(saved("sd"), tmp_path / "copy")
    index = json.loads((folder / "model_index.json").read_text()) | {"scheduler": ["mine", "Mine"]}
    (folder / "model_index.json").write_text(json.dumps(index))
    (folder / "scheduler/mine.py").write_text("raise AssertionError('it ran')")
    with pytest.raises(redraft.BadInput, match="code of its own"):
        editor(folder)
