"""Runs the benchmarks' configs as they ship, with every hosted model on a loopback server."""

import json
import shutil
import tomllib
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
from harness import ROOT, Run, Workspace, settings
from PIL import Image
from service import png

CONFIGS = ROOT / "configs/benchmarks"
HOSTED = ["judge", "editor", "chat", "interleaved"]
DRAWN = 50  # The width of what the model under test draws.
ROVER_DIMENSIONS = ["science", "culture", "common_sense", "logic"]


def picture(width, colour="grey"):
    """Scripts tell pictures apart by their widths."""
    return Image.new("RGB", (width, 8), colour)


def widths(request):
    return [shown.width for shown in request.pictures]


def shown(scorer, words):
    """The pictures of each request to the judge that has these words."""
    return sorted(widths(request) for request in scorer.sent_to("judge") if words in request.text)


def means(metrics):
    return {name: metric["mean"] for name, metric in metrics.items()}


class Turns:
    """Gives each key its replies one after another, and then the last again."""

    def __init__(self):
        self.asked = Counter()

    def __call__(self, key, replies):
        replies = replies if isinstance(replies, list) else [replies]
        self.asked[key] += 1
        return replies[min(self.asked[key], len(replies)) - 1]


class Scorer(Workspace):
    def __init__(self, folder, service):
        super().__init__(folder)
        shutil.copytree(CONFIGS, folder / "configs/benchmarks")
        self.environment["HF_HUB_OFFLINE"] = "1"
        self.service = service
        self.changes = ["threads=1"]
        self.scripts = {}
        service.script = lambda request: self.scripts[request.path.split("/")[1]](request)

    def serve(self, **scripts):
        """Each keyword is a model's name in the config."""
        self.scripts |= scripts

    def sent_to(self, model):
        return [request for request in self.service.requests if request.path.split("/")[1] == model]

    def save(self, name, image):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        image.save(path)

    def write_rows(self, name, rows):
        self.write(name, "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows))

    def publish(self, subset, table):
        """Lays a table out as a hub data set, and has the config read it there."""
        files = f"data_files: [{{split: train, path: {subset}/train-*}}]"
        self.write("hub/README.md", f"---\nconfigs:\n- config_name: {subset}\n  {files}\n---\n")
        (self.folder / "hub" / subset).mkdir()
        pq.write_table(table, self.folder / "hub" / subset / "train-00000-of-00001.parquet")
        self.changes.append("data.items.path=./hub")

    def publish_viverbench(self, rows):
        usual = {"explanation": "A fault.", "img": [png(picture(1)), png(picture(2))]}
        self.publish("default", pa.Table.from_pylist([usual | row for row in rows]))

    def use_bare_file(self):
        """Has the config read the published table as one file, with none of the hub's metadata."""
        (file,) = self.folder.glob("hub/*/*.parquet")
        pq.write_table(pq.read_table(file).replace_schema_metadata(), self.folder / "bare.parquet")
        self.changes.append("data.items.path=bare.parquet")

    def publish_rover(self, subset, rows):
        """With pictures and class labels as the `datasets` library stores them."""
        features = {}

        def cell(name, value):
            if name == "dimension":
                features[name] = {"_type": "ClassLabel", "names": ROVER_DIMENSIONS}
                return ROVER_DIMENSIONS.index(value)
            if isinstance(value, Image.Image):
                features[name] = {"_type": "Image"}
                return {"bytes": png(value), "path": "picture.png"}
            return value

        cells = [{name: cell(name, value) for name, value in row.items()} for row in rows]
        metadata = {"huggingface": json.dumps({"info": {"features": features}})}
        self.publish(subset, pa.Table.from_pylist(cells, metadata=metadata))

    def redirections(self, config):
        shared = HOSTED if "include" in tomllib.loads((self.folder / config).read_text()) else []
        addresses = [
            f"models.{model}.base_url={self.service.url}/{model}/v1"
            for model in sorted({*shared, *self.scripts})
        ]
        return settings(*self.changes, *addresses)

    def command(self, verb, name, *arguments, out="out", status=0):
        config = f"configs/benchmarks/{name}.toml"
        changes = self.redirections(config)
        process = self.redraft(verb, config, "--out", out, *changes, *arguments, status=status)
        return Run(self, out, process)

    def run(self, name, *arguments, **keywords):
        return self.command("run", name, *arguments, **keywords)

    def score(self, name, *arguments, outputs="outputs", **keywords):
        return self.command("score", name, "--outputs", outputs, *arguments, **keywords)
