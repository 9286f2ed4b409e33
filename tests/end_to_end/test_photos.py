"""photos/claims, and the configs that train a verifier on its claims."""

import json
from collections import Counter

import pytest
from harness import BUILD, ROOT, settings
from PIL import Image, ImageOps

CONFIG = """
threads = 1
data.train = { use = "photos/claims", path = "photos", split = "train", seed = "run" }
data.test = { like = "train", split = "test" }
models.no = { use = "ops/not" }
graphs.g.n = { model = "no", in.value = "item.answer" }
stages = [{ name = "train", kind = "eval", data = "train" }, { kind = "eval", data = "test" }]
"""
ANIMALS = ["ant", "bee", "cat", "dog", "eel", "fox"]
FOOD = ["apple", "bean", "cherry", "date", "egg", "fig"]
NAMES = {"an ant", "a bee", "a cat", "a dog", "an eel", "a fox"}


def save(workspace, *files, picture=None):
    for file in files:
        (picture or Image.new("RGB", (8, 4), "red")).save(workspace.write(f"photos/{file}", ""))


def claims(workspace, *options, seed=0, status=0):
    options = ("size=16", "pairs=12", "test_share=0.5", *options)
    changes = settings(f"seed={seed}", *(f"data.train.{option}" for option in options))
    config = workspace.write("config.toml", CONFIG)
    return workspace.run(config, *changes, out=f"out{seed}", status=status)


def fields(run, stage=None):
    return [row["item"] for row in run.items() if stage in (None, row["stage"])]


def names(run):
    return {item["file"]: item["object"] for item in fields(run)}


def test_the_seed_holds_out_objects_and_false_claims_are_near_misses(workspace):
    save(workspace, *(f"animal/{name}/1.png" for name in ANIMALS))
    save(workspace, *(f"food/{name}/{n}.png" for name in FOOD for n in (1, 2)))
    held_out = set()
    for seed in range(3):
        run = claims(workspace, "pairs=23", seed=seed)
        train, test = fields(run, "train"), fields(run, "eval")
        for field in "prompt", "file":
            assert not {item[field] for item in train} & {item[field] for item in test}
        kinds = {item["object"]: item["kind"] for item in test}
        assert Counter(kinds.values()) == {"animal": 3, "food": 3}
        assert len({(item["prompt"], item["file"], item["view"]) for item in test}) == 48
        for item in test:
            assert item["answer"] == (item["prompt"] == item["object"])
            assert kinds[item["prompt"]] == item["kind"]
        assert Counter((item["prompt"], item["answer"]) for item in test) == {
            (name, answer): 4 for name in kinds for answer in (True, False)
        }
        held_out.add(frozenset(kinds))
    assert len(held_out) == 3


@pytest.mark.parametrize("caption", ["{}", "A photo of {} on white."])
def test_names_that_may_both_be_true_are_never_rivals_and_never_split(workspace, caption):
    groups = [["apple", "Red apples", "apple core"], ["cherry", "cherries"], ["cat", "cat"]]
    groups += [["soccer ball", "tennis ball"], ["fox", "two foxes"], ["dog"]]
    group_of = {}
    for number, group in enumerate(groups):
        for name in group:
            file = f"{len(group_of)}.png"
            group_of[file] = number
            save(workspace, file)
            workspace.write(f"photos/{file}.txt", caption.format(name))
    run = claims(workspace)
    named = {name: group_of[file] for file, name in names(run).items()}
    assert len(named) == 11
    for item in fields(run):
        assert item["answer"] == (named[item["prompt"]] == group_of[item["file"]])
    train, test = ({named[item["prompt"]] for item in fields(run, s)} for s in ("train", "eval"))
    assert (len(train), len(test), train & test) == (3, 3, set())


@pytest.mark.parametrize(
    "layout",
    ["{}/IMG_0001.JPG", "train/n0123-{}/whiskers.jpeg", "{}_02.Png", "all/{} (2).webp", "{}7.bmp"],
)
def test_folders_or_files_name_the_pictures_and_stray_files_are_passed_over(workspace, layout):
    save(workspace, *(layout.format(name.title()) for name in ANIMALS))
    for stray in "README.txt", "Thumbs.db", ".DS_Store", "._Cat.jpg", ".cache/owl.png", "Cat/a.mp4":
        workspace.write(f"photos/{stray}", "stray")
    run = claims(workspace)
    assert set(names(run).values()) == NAMES
    assert {row["status"] for row in run.items()} == {"ok"}


def test_files_within_kinds_name_the_pictures_on_request(workspace):
    save(workspace, *(f"animal/{name}.png" for name in ANIMALS), "food/fig.png", "food/egg.png")
    unclear = claims(workspace, status=2).stderr
    assert """If animal/eel.png shows 'an eel', add names = "files";""" in unclear
    too_few = claims(workspace, "names=folders", status=2).stderr
    assert "give 1 to train on and 1 to test on" in too_few
    run = claims(workspace, "names=files")
    assert set(names(run).values()) == NAMES | {"a fig", "an egg"}
    assert all(item["answer"] == (item["prompt"] == item["object"]) for item in fields(run))


def test_captions_are_read_as_people_save_them(workspace):
    captions = {
        "1.txt": "An ant.\nde.utf8=Eine Ameise.\n",
        "2.TXT": "\ufeffA bee.\r\n",
        "3.png.txt": "\n  a cat  \r",
        "4.txt": "Émile's dog!",
        "5.txt": "0 0.5 0.5 0.2 0.2\n",
    }
    save(workspace, *(f"{n}.png" for n in range(1, 7)))
    for file, text in captions.items():
        workspace.write(f"photos/{file}", text)
    run = claims(workspace)
    expected = {"1.png": "an ant", "2.png": "a bee", "3.png": "a cat", "4.png": "Émile's dog"}
    assert names(run) == expected
    assert run.summary()["left_out"]["test"] == ["5.png", "6.png"]

    (workspace.folder / "photos/1.txt").write_text("An ant.", encoding="utf-16")
    assert "1.txt is not UTF-8 text" in claims(workspace, seed=1, status=2).stderr


def test_a_picture_is_fitted_on_white_and_its_views_differ(workspace):
    picture = Image.new("RGBA", (32, 16), (0, 0, 255, 0))
    picture.paste("red", (0, 0, 16, 16))
    save(workspace, *(f"{name}.png" for name in ANIMALS), picture=picture)
    run = claims(workspace, "size=32", "pairs=18", "views=5")
    shown = {item["view"]: item["output"]["image"] for item in fields(run)}
    assert len(set(shown.values())) == len(shown) == 5
    expected = Image.new("RGB", (32, 32), "white")
    expected.paste("red", (0, 8, 16, 24))
    views = [Image.open(run.folder / shown[view]) for view in range(5)]
    assert views[0].tobytes() == expected.tobytes()
    assert views[1].tobytes() == ImageOps.mirror(expected).tobytes()
    assert {view.size for view in views} == {(32, 32)}


def test_grey_and_very_thin_pictures_are_shown(workspace):
    for name, mode in zip(ANIMALS, ["L", "LA", "P", "1", "I;16", "RGB"], strict=True):
        save(workspace, f"{name}.png", picture=Image.new(mode, (1, 500)))
    assert {row["status"] for row in claims(workspace).items()} == {"ok"}


def test_a_run_is_not_shown_as_current_once_a_picture_has_changed(workspace):
    save(workspace, *(f"{name}.png" for name in ANIMALS))
    claims(workspace)
    assert "Resuming" in claims(workspace).stderr
    save(workspace, "cat.png", picture=Image.new("RGB", (8, 4), "blue"))
    assert "8 changed item(s) will be made again" in claims(workspace).stderr


def test_an_unreadable_photograph_fails_its_own_items(workspace):
    save(workspace, *(f"{name}.jpg" for name in ANIMALS + FOOD))
    photos = workspace.folder / "photos"
    (photos / "ant.jpg").write_bytes((photos / "ant.jpg").read_bytes()[:200])
    (photos / "bee.jpg").write_bytes(b"")
    (photos / "cat.jpg").unlink()
    (photos / "cat.jpg").symlink_to("gone.jpg")
    rows = claims(workspace, status=3).items()
    assert len(rows) == 48
    for row in rows:
        file = row["item"]["file"]
        assert (row["status"] == "ok") == (file not in ("ant.jpg", "bee.jpg", "cat.jpg"))
        assert row["status"] == "ok" or file in row["failure"]["message"]


def test_a_list_gives_kinds_and_names_and_says_how_to_get_absent_pictures(workspace):
    shipped = json.loads((ROOT / "configs/photo_verifier/stamps.json").read_text())
    workspace.write("list.json", json.dumps(shipped | {"folder": "photos"}))
    refusal = claims(workspace, "path=list.json", status=2).stderr
    assert "apt-get install tuxpaint-stamps-default" in refusal

    listed = {
        (kind, name, file)
        for kind, objects in shipped["kinds"].items()
        for name, files in objects.items()
        for file in files
    }
    save(workspace, *(file for _, _, file in listed))
    test = fields(claims(workspace, "path=list.json", "pairs=1"), "eval")
    assert {(name, file) for _, name, file in listed} > {(i["object"], i["file"]) for i in test}
    assert len({item["object"] for item in test}) >= 50


@pytest.mark.parametrize(
    ("file", "text", "path", "message"),
    [
        ("photos/notes.txt", "", "photos", "there is no picture in"),
        ("list.csv", "file,name", "list.csv", "must be a folder, or JSON such as"),
        ("list.json", '{"kinds": {"food": ["pear.jpg"]}}', "list.json", "must be a folder"),
    ],
)
def test_a_path_with_no_photographs_is_refused(workspace, file, text, path, message):
    workspace.write(file, text)
    assert message in claims(workspace, f"path={path}", status=2).stderr


def test_the_plugin_conforms(workspace):
    folder = BUILD / "lib/redraft/plugins/photos"
    assert " 0 failed" in workspace.redraft("plugin", "test", folder).stdout


SIZES = "layers = 1, width = 16, heads = 1, feed_forward = 16"


@pytest.mark.parametrize(
    ("config", "stage"), [("photo_verifier", "dapo"), ("photo_verifier_control", "sft")]
)
def test_the_configs_train_a_small_model_on_the_user_s_folder(workspace, config, stage):
    save(workspace, *(f"{name}.png" for name in ANIMALS))
    small = settings(
        "threads=1",
        "data.train.path=photos",
        "data.train.size=16",
        "data.test.pairs=4",
        "models.verifier.template=verify",
        "models.vlm={ use = 'vlm/chat', max_tokens = 4 }",
        "models.vlm.config.vocabulary=['verify', 'Yes.', 'No.']",
        f"models.vlm.config.text={{ {SIZES} }}",
        f"models.vlm.config.vision={{ {SIZES}, image_size = 16, patch_size = 8 }}",
        "stages.1.steps=10",
        "stages.1.optimizer={ learning_rate = 0.03 }",
    )
    run = workspace.run(ROOT / f"configs/{config}.toml", *small)
    assert list(run.stages()) == ["before", stage, "after"]
    after = run.metrics("after")
    # The pictures are all alike, so a verifier that has learnt to answer gets half of them right.
    assert (after["readable"]["mean"], after["accuracy"]["mean"]) == (1, 0.5)
    objects = {item["object"] for item in fields(run, "after")}
    for name in "before", "after":
        assert run.metrics(name)["accuracy"]["clusters"] == len(objects) < after["accuracy"]["n"]
