"""Shrinking, and masks."""

import io

import numpy as np
import pytest
from bench import ask, noise, same_pixels
from PIL import Image, ImageOps

REGION = np.zeros((20, 40), bool)
REGION[4:12, 10:30] = True


def sent_mask(request):
    return np.asarray(Image.open(io.BytesIO(dict(request.form)["mask"][2])).getchannel("A"))


def test_only_what_is_over_the_upload_limit_is_shrunk(bench, service):
    small, large = noise(40, 40), noise(400, 200)
    row = ask("Join", images=[bench.save("large.png", large), bench.save("small.png", small)])
    bench.evaluate("openai/images", [row], max_upload_mb=0.1)
    (request,) = service.requests
    shrunk, kept = request.pictures
    assert 70_000 < sum(map(len, request.parts[:2])) <= 100_000
    assert shrunk.width / shrunk.height == pytest.approx(2, rel=0.02)
    assert same_pixels(kept, small)


def test_shrinking_agrees_with_pillow_and_takes_the_mask_along(bench, service):
    picture = noise(5, 3).resize((40, 20), Image.BICUBIC)
    mask = bench.save("mask.png", Image.fromarray(REGION))
    row = ask("Edit", images=bench.save("a.png", picture), mask=mask)
    bench.evaluate("openai/images", [row], max_image_side=20)
    (request,) = service.requests
    expected = np.asarray(picture.resize((20, 10), Image.LANCZOS), float)
    assert np.abs(np.asarray(request.pictures[0]) - expected).mean() < 2
    assert np.array_equal(sent_mask(request) == 0, REGION[::2, ::2])


def masks():
    white = Image.fromarray(REGION).convert("L")
    cut_out = noise(40, 20)
    cut_out.putalpha(ImageOps.invert(white))
    return {"white": white, "black": ImageOps.invert(white), "transparent": cut_out}


@pytest.mark.parametrize("edits", masks())
def test_the_service_gets_a_mask_that_is_transparent_where_to_edit(bench, service, edits):
    row = ask(
        "Edit", images=bench.save("a.png", noise(40, 20)), mask=bench.save("m.png", masks()[edits])
    )
    bench.evaluate("openai/images", [row], mask_edits=edits)
    assert np.array_equal(sent_mask(service.requests[0]), np.where(REGION, 0, 255))


@pytest.mark.parametrize(
    ("mask", "images", "words"),
    [
        (masks()["transparent"], ["a.png"], 'set mask_edits = "transparent"'),
        (Image.new("L", (40, 20)), ["a.png"], "no part of the mask is white"),
        (noise(20, 40), ["a.png"], "the mask is 20x40, but the first picture"),
        (noise(40, 20), [], "no picture in 'images'"),
    ],
)
def test_a_mask_that_cannot_be_meant_costs_nothing(bench, service, mask, images, words):
    bench.save("a.png", noise(40, 20))
    row = ask("Edit", images=images, mask=bench.save("m.png", mask))
    assert words in bench.call("openai/images", row, status=3)["message"]
    assert not service.requests
