"""The plugin rewards."""

import json
import re
import shutil

import plan_rewards
import pytest
import redraft
import rewards
import safetensors.torch
import small_models
import torch
import transformers
from authoring import conformance
from driver import noise
from harness import BUILD, EVAL, ROOT, manual_section, settings, slow
from in_process import setup
from PIL import Image, ImageDraw, ImageFont
from reward_options import processor_for
from text_match import edit_distance, line_of, match, wanted_text
from tokenizers import pre_tokenizers

MANIFEST = ROOT / "manifests/rewards.toml"


@pytest.fixture(scope="module")
def trocr(tmp_path_factory):
    """A small random TrOCR. Like Microsoft's, it has no pooler and no tokenizer.json."""
    folder = tmp_path_factory.mktemp("trocr")
    words = [
        "<s>",
        "<pad>",
        "</s>",
        "<unk>",
        *sorted(pre_tokenizers.ByteLevel.alphabet()),
        "<mask>",
    ]
    tokenizer = transformers.RobertaTokenizer({word: at for at, word in enumerate(words)}, [])
    encoder = transformers.ViTConfig(**small_models.CLIP_VISION, initializer_range=0.5)
    decoder = transformers.TrOCRConfig(
        vocab_size=len(words),
        d_model=16,
        decoder_layers=1,
        decoder_attention_heads=2,
        decoder_ffn_dim=16,
        init_std=0.5,
    )
    config = transformers.VisionEncoderDecoderConfig.from_encoder_decoder_configs(encoder, decoder)
    torch.manual_seed(0)
    model = transformers.VisionEncoderDecoderModel(config)
    model.encoder.pooler = None
    model.generation_config.update(decoder_start_token_id=2, eos_token_id=2, pad_token_id=1)
    model.save_pretrained(folder)
    resizer = transformers.ViTImageProcessor(size={"height": 16, "width": 16})
    transformers.TrOCRProcessor(resizer, tokenizer).save_pretrained(folder)
    tokenizer.backend_tokenizer.model.save(str(folder))
    (folder / "tokenizer.json").unlink()
    return folder


def open_preference(checkpoint, processor=None):
    return rewards.Preference(str(checkpoint), "main", processor, redraft.Setup({}))


def open_text(checkpoint, max_tokens=8):
    return rewards.Text(str(checkpoint), "main", max_tokens, "white", redraft.Setup({}))


def item(output, **ports):
    unbound = dict.fromkeys(["wanted", "prompt", "box", "mask"])
    return redraft.Item(unbound | ports | {"output": output})


def box_mask(size, box):
    mask = Image.new("L", size)
    mask.paste(255, box)
    return mask


def at_fault(error):
    assert isinstance(error, redraft.BadInput)
    return error.output["at_fault"]


def test_preference_is_pickscores_formula_for_each_pair(saved):
    pairs = [("a fox", noise(20, 30)), ("long " * 40, noise(16, 16, seed=1)), ("a", noise(9, 7))]
    items = [item(picture, prompt=prompt) for prompt, picture in pairs]
    blank, *scores = open_preference(saved("clip")).batch([item(noise(8, 8), prompt=" "), *items])
    assert at_fault(blank) == "prompt"

    model = transformers.AutoModel.from_pretrained(saved("clip"))
    processor = transformers.AutoProcessor.from_pretrained(saved("clip"))
    for score, (prompt, picture) in zip(scores, pairs, strict=True):
        text = processor(text=prompt, truncation=True, max_length=77, return_tensors="pt")
        cosine = torch.cosine_similarity(
            model.get_text_features(**text).pooler_output,
            model.get_image_features(**processor(picture, return_tensors="pt")).pooler_output,
        )
        assert score == pytest.approx((model.logit_scale.exp() * cosine).item(), abs=1e-4)


def test_the_processor_may_come_from_elsewhere(saved, tmp_path):
    default = setup(MANIFEST, "preference").options["checkpoint"]
    assert processor_for(default) == "laion/CLIP-ViT-H-14-laion2B-s32B-b79K"
    for name in "config.json", "model.safetensors":
        shutil.copy(saved("clip") / name, tmp_path)
    with pytest.raises(redraft.BadInput, match="no tokenizer_config.json"):
        open_preference(tmp_path)
    with pytest.raises(redraft.BadInput) as caught:
        open_preference(saved("clip"), str(tmp_path))
    assert caught.value.option == "processor"

    apart, whole = open_preference(tmp_path, str(saved("clip"))), open_preference(saved("clip"))
    items = [item(noise(16, 16), prompt="a fox")]
    assert apart.batch(items) == whole.batch(items)
    assert whole.digest(False) in apart.digest(False) != whole.digest(False)


def test_a_checkpoint_that_would_score_at_random_is_refused(saved, trocr, tmp_path):
    partial = shutil.copytree(saved("clip"), tmp_path / "partial")
    weights = safetensors.torch.load_file(saved("clip") / "model.safetensors")
    del weights["text_projection.weight"]
    safetensors.torch.save_file(weights, partial / "model.safetensors")
    for opener, checkpoint, words in [
        (open_preference, partial, "lacks the weight text_projection"),
        (open_preference, trocr, "its model_type is vision-encoder-decoder"),
        (open_text, saved("clip"), "its model_type is clip"),
        (open_text, tmp_path, "no config.json"),
    ]:
        with pytest.raises(redraft.BadInput, match=words) as caught:
            opener(checkpoint)
        assert caught.value.option == "checkpoint"
    with pytest.raises(redraft.BadInput, match="512 positions"):
        open_text(trocr, max_tokens=513)


def test_both_models_are_planned_and_park(saved, trocr, tmp_path):
    items = [item(noise(16, 16), prompt='"fox"')]
    for reward, planner, checkpoint in [
        (open_preference(saved("clip")), plan_rewards.Preference, saved("clip")),
        (open_text(trocr), plan_rewards.Text, trocr),
    ]:
        parameters = list(reward._model.module.parameters())
        on_gpu = redraft.Setup({"max_tokens": 8}, device="cuda:0")
        plan = planner(str(checkpoint), "main", on_gpu)(redraft.Item({"items": 1000}))
        assert plan["weights"] == sum(one.nbytes for one in parameters)
        assert plan["working"] == reward.batch_size * plan["least_working"] > 0

        before = reward.batch(items)
        reward.park(tmp_path)
        assert not any(one.untyped_storage().nbytes() for one in parameters)
        reward.restore()
        assert reward.batch(items) == before


@pytest.mark.parametrize(
    ("wanted", "read", "score"),
    [
        ("Open Late", "OPENLATE", 1),
        ("open", "NOW OPEN!", 1),
        ("kitten", "sitting", 1 - 3 / 6),
        ("flaw", "lawn", 1 - 2 / 4),
        ("open", "opn", 1 - 1 / 4),
        ("open", "", 0),
        ("no", "a long way off", 0),
    ],
)
def test_a_reading_is_scored_as_in_flow_grpo(wanted, read, score):
    assert match(wanted, read) == pytest.approx(score)
    assert edit_distance(wanted, read) == edit_distance(read, wanted)


def test_the_wanted_text_and_its_region():
    assert wanted_text(None, 'A sign "Open" by a door "Exit"') == ("Open", "prompt")
    assert wanted_text(None, "A sign “Open”") == ("Open", "prompt")
    assert wanted_text("Shut", 'A sign "Open"') == ("Shut", "wanted")

    picture, mask = noise(40, 20), box_mask((20, 10), (5, 1, 15, 5))
    assert line_of(picture, None, mask, "white") == picture.crop((10, 2, 30, 10))
    assert line_of(picture, [0, 500, 250, 1000], mask, "white") == picture.crop((0, 10, 10, 20))
    assert line_of(picture, [1, 1, 2, 2], None, "white").size == (1, 1)


def test_text_reads_what_transformers_does_and_a_bad_row_fails_alone(trocr):
    model = transformers.VisionEncoderDecoderModel.from_pretrained(trocr)
    resizer = transformers.ViTImageProcessor.from_pretrained(trocr)
    tokenizer = transformers.RobertaTokenizer.from_pretrained(trocr)
    pictures, readings = [noise(30, 10), Image.new("RGB", (16, 16), "red")], []
    for picture in pictures:
        pixels = resizer(picture, return_tensors="pt").pixel_values
        tokens = model.generate(pixels, max_new_tokens=8, use_cache=False)
        readings += tokenizer.batch_decode(tokens, skip_special_tokens=True)
    assert readings[0] != readings[1]

    bad = [
        ({}, "wanted"),
        ({"wanted": " "}, "wanted"),
        ({"wanted": "more than eight tokens"}, "wanted"),
        ({"prompt": "no quotes"}, "prompt"),
        ({"prompt": 'empty "" quotes'}, "prompt"),
        ({"wanted": "a", "box": [0, 0, 500]}, "box"),
        ({"wanted": "a", "box": [500, 0, 400, 1000]}, "box"),
        ({"wanted": "a", "box": [0, 0, 1024, 1024]}, "box"),
        ({"wanted": "a", "mask": Image.new("L", (4, 4))}, "mask"),
    ]
    wanted = readings[0].strip()[0]
    first, last = (item(picture, wanted=wanted) for picture in pictures)
    rejected = [item(pictures[0], **ports) for ports, _ in bad]
    one, *errors, other = open_text(trocr).batch([first, *rejected, last])
    assert one == {"read": readings[0], "score": 1}
    assert other == {"read": readings[1], "score": match(wanted, readings[1])}
    assert list(map(at_fault, errors)) == [port for _, port in bad]


def test_kept_is_the_mean_difference_outside_the_mask():
    before = Image.new("RGB", (8, 4), (100, 100, 100))
    after = before.copy()
    after.paste((255, 0, 100), (0, 0, 2, 4))
    after.paste((49, 100, 100), (6, 0, 8, 4))
    mask = box_mask(before.size, (0, 0, 2, 4))
    assert rewards.kept([before, after], before, None, "white") == 1
    assert rewards.kept([before], after, None, "white") == pytest.approx(1 - (1 + 0.2) / 3 / 4)
    assert rewards.kept([before], after, mask, "white") == pytest.approx(1 - 0.2 / 3 / 3)
    assert rewards.kept([before], after, mask, "black") == pytest.approx(1 - 1 / 3)

    larger = Image.new("RGB", (20, 30), (151, 151, 151))
    assert rewards.kept([before], larger, mask, "white") == pytest.approx(0.8)
    black, hidden = Image.new("RGB", (2, 2)), Image.new("RGBA", (2, 2))
    assert rewards.kept([black], hidden, None, "white") == 0

    for images, bad, port in [
        ([], None, "images"),
        ([before], box_mask((4, 4), (0, 0, 2, 2)), "mask"),
        ([before], Image.new("L", before.size), "mask"),
        ([before], Image.new("L", before.size, 255), "mask"),
    ]:
        with pytest.raises(redraft.BadInput) as caught:
            rewards.kept(images, after, bad, "white")
        assert at_fault(caught.value) == port


def test_a_bad_mask_fails_its_item_and_costs_the_editor_nothing(workspace):
    Image.new("RGB", (8, 8), "grey").save(workspace.folder / "grey.png")
    box_mask((8, 8), (2, 2, 4, 4)).save(workspace.folder / "good.png")
    box_mask((8, 8), (0, 0, 8, 8)).save(workspace.folder / "bad.png")
    row = {"instruction": "Erase it.", "images": ["grey.png"], "hole": "good.png"}
    config = f"""
data.edits = {{ use = "files/table", path = "edits.jsonl", images = ["images", "mask", "hole"] }}
models.editor.use = "inpaint/smooth"
models.kept.use = "rewards/kept"
graphs.edit.draw = {{ model = "editor", in.mask = "item.hole" }}
graphs.edit.kept = {{ model = "kept", in.output = "draw.image" }}
{EVAL}tested = "draw"
metrics.kept = "kept.score"
"""
    rows = [json.dumps(row | {"mask": name}) for name in ("good.png", "bad.png")]
    workspace.write("edits.jsonl", "\n".join(rows))
    kept = workspace.run(workspace.write("config.toml", config), status=3).metrics()["kept"]
    assert (kept["mean"], kept["failed"]) == (1, 1)


def poster(word):
    """With another word outside the sign, which must not be read."""
    picture, font = Image.new("RGB", (512, 512), "white"), ImageFont.load_default(40)
    ImageDraw.Draw(picture).text((384, 32), "Station", "black", font, anchor="mm")
    ImageDraw.Draw(picture).text((128, 416), word, "black", font, anchor="mm")
    return picture


@slow
def test_the_manuals_config_reads_words_with_the_pretrained_trocr(workspace, saved):
    """It downloads 1.3 GB."""
    words = ["Bakery", "Bakers", "Hotel"]
    for word in ["", *words]:
        poster(word).save(workspace.folder / f"sign{word}.png")
    box_mask((512, 512), (32, 384, 224, 448)).save(workspace.folder / "mask.png")
    row = {"prompt": 'Write "Bakery" on the sign', "images": ["sign.png"], "mask": "mask.png"}
    rows = [json.dumps(row | {"output": f"sign{word}.png"}) for word in words]
    workspace.write("edits.jsonl", "\n".join(rows))
    section = manual_section("judges.md", "Rewards for editors")
    config = workspace.write("config.toml", re.search(r"```toml\n(.*?)```", section, re.S)[1])
    run = workspace.run(config, *settings("threads=1", f"models.liked.checkpoint={saved('clip')}"))
    assert run.outputs("text", "read") == ["BAKERY", "BAKERS", "HOTEL"]
    assert run.outputs("text", "score") == pytest.approx([1, 5 / 6, 1 / 6])
    assert run.outputs("kept", "score") == [1, 1, 1]
    items = [item(poster(word), prompt=row["prompt"]) for word in words]
    liked = open_preference(saved("clip")).batch(items)
    assert run.outputs("liked", "score") == pytest.approx(liked, abs=1e-4)


def enlarged(checkpoint, folder, part, table):
    """With a table of 400 MB, since what parking frees must outweigh the imported libraries."""
    config = transformers.AutoConfig.from_pretrained(checkpoint)
    setattr(getattr(config, part), table, 400_000_000 // (16 * 4))
    getattr(transformers, config.architectures[0])(config).save_pretrained(folder)
    for file in checkpoint.iterdir():
        if file.name not in ("config.json", "model.safetensors"):
            shutil.copy(file, folder)
    return folder


@slow
def test_the_models_conform(workspace, saved, trocr):
    folder = shutil.copytree(BUILD / "lib/redraft/plugins/rewards", workspace.folder / "plugin")
    examples = "format = 1\n"
    torch.manual_seed(0)
    for component, small, part, table in [
        ("preference", saved("clip"), "text_config", "vocab_size"),
        ("text", trocr, "decoder", "max_position_embeddings"),
    ]:
        checkpoint = enlarged(small, workspace.folder / component, part, table)
        examples += f"""[[examples]]
component = "{component}"
options.checkpoint = "{checkpoint}"
in = {{ prompt = 'A "fox"', output = "examples/square.svg" }}
"""
    (folder / "examples.toml").write_text(examples)
    report = conformance(workspace, folder, "--timeout", "600")
    assert {"any-batch", "parking", "parking-frees", "planner"} <= report.rules("pass"), report.text
    assert not report.rules("warn"), report.text
