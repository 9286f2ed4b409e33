"""Writes valid inputs for each fuzz target to start from: seeds.py FOLDER"""

import gzip
import io
import json
import struct
import sys
import tarfile
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pyarrow as pa
import tokenizers
from PIL import ExifTags, Image

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "end_to_end"))

import packages
import service
from harness import ROOT


def halves(first, second):
    return json.dumps(first).encode() + b"\0" + second


def safetensors():
    for dtype, width in ("F32", 4), ("BF16", 2), ("F64", 8):
        entry = {"dtype": dtype, "shape": [2, 3], "data_offsets": [0, 6 * width]}
        yield halves({"__metadata__": {"format": "pt"}, "a": entry}, bytes(48))


def pictures():
    picture = Image.linear_gradient("L").resize((19, 11))
    for orientation in 1, 6:
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = orientation
        for mode, format, options in [
            ("RGB", "JPEG", {"restart_marker_blocks": 1}),
            ("L", "JPEG", {"optimize": True}),
            ("RGB", "JPEG", {"progressive": True}),
            ("P", "PNG", {}),
            ("RGBA", "WEBP", {}),
        ]:
            file = io.BytesIO()
            picture.convert(mode).save(file, format, exif=exif, **options)
            yield file.getvalue()


def tokenizer():
    text = "a maze, 12 mazes' 迷宫\n<end> <tool>"
    pre = tokenizers.pre_tokenizers
    split = pre.Split(tokenizers.Regex(r"\p{L}+|\s+"), "isolated")
    for steps in [], [pre.Digits(individual_digits=True)], [split]:
        made = tokenizers.Tokenizer(tokenizers.models.BPE())
        made.normalizer = tokenizers.normalizers.NFC()
        made.pre_tokenizer = pre.Sequence([*steps, pre.ByteLevel(add_prefix_space=False)])
        made.decoder = tokenizers.decoders.ByteLevel()
        trainer = tokenizers.trainers.BpeTrainer(special_tokens=["<end>"], show_progress=False)
        made.train_from_iterator([text], trainer)
        made.add_tokens(["<tool>"])
        yield halves(json.loads(made.to_str()), text.encode())


def templates():
    yield (
        b"{% set turns = [{'role': 'user', 'content': ' a '}] %}{% for turn in turns[::-1] -%}\n"
        b"{{ turn.role | upper ~ turn['content'].strip() if loop.first else none }}{% endfor %}"
    )
    yield b"{% macro f(x, y=2) %}{{ (x * y, 'a b'.split()) | tojson }}{% endmacro %}{{ f(7 // 2) }}"
    yield b"{% set n = namespace(k=0) %}{% if 'a' in 'ab' %}{% set n.k = range(3) %}{% endif %}"


def replies():
    yield b'<think>No.</think> ```json\n{"answer": true, "explanation": "a", "edit_prompt": ""}```'
    yield b"{'score': '4/5', 'reason': None,} Score: 4 out of 5"
    yield b'{"score": [1, 0.5, 0], "a": "text", "b": false, "c": [1, 2.5]}'
    picture, logprobs = Image.new("RGB", (1, 1)), [("a", {"a": -0.1, "b": -2})]
    for api, content in ("chat", "a"), ("images", picture), ("gemini", ["a", picture]):
        reply = service.answer(SimpleNamespace(api=api), content, logprobs=logprobs)
        yield json.dumps(reply.body).encode()
    details = [{"retryDelay": "3.5s"}, {"violations": [{"quotaId": "PerDay"}]}]
    yield json.dumps(service.error(429, "Slow", param="n", details=details).body).encode()


def messages():
    layout = [
        {"kind": "bytes", "size": 4},
        {"kind": "image", "size": 12, "shape": [2, 2, 3]},
        {"kind": "tensor", "size": 24, "shape": [2, 3], "code": 2, "bits": 32},
    ]
    values = [None, True, 1, 0.5, {"real": "nan"}, *({"attachment": i} for i in range(3))]
    body = json.dumps({"record": {"type": "emit", "output": values}}).encode()
    yield halves([{"record": entry | {"offset": 64}} for entry in layout], body)


def flat_values():
    for message in messages():
        layout, body = message.split(b"\0")
        yield struct.pack("<3Q", len(layout), len(body), 24) + layout + body + bytes(24)


def tables():
    rows = [{"id": 10**22, "prompt": "红", "n": [float("nan"), 1.5]}, {"id": 1, "prompt": "b"}]
    texts = {
        "json": json.dumps({"data": rows, "by key": {"a": rows[0]}}),
        "jsonl": "\n".join(map(json.dumps, rows)),
        "csv": 'Title\nID;Prompt;ANSWER\r\n1;"a ""b""\n";0,5\n',
        "tsv": 'id\tprompt\n1\t"a\n2\tb"\n',
        "txt": "a\r\n\n红",
    }
    yield from (f"{extension}\0{text}".encode() for extension, text in texts.items())
    yield b"csv.gz\0" + gzip.compress(texts["csv"].encode(), mtime=0)
    table, stream = pa.table({"a": [["x"], None], "b": [1, 2]}), io.BytesIO()
    with pa.ipc.new_stream(stream, table.schema) as writer:
        writer.write_table(table)
    yield b"arrow\0" + stream.getvalue()
    parts = {
        "_rels/workbook.xml.rels": '<Relationship Id="a" Type="worksheet" Target="s"/>',
        "workbook.xml": '<sheet name="S" id="a"/>',
        "s": '<d><row><c><is><t>a</t></is></c></row><row><c r="A2"><v>1.5</v></c></row></d>',
    }
    with zipfile.ZipFile(book := io.BytesIO(), "w") as archive:
        for name, xml in parts.items():
            archive.writestr(f"xl/{name}", xml)
    yield b"xlsx\0" + book.getvalue()


def packages_():
    entries = packages.listed(packages.rubric_files())
    yield entries[packages.INDEX].encode()
    yield from (path.read_bytes() for path in sorted((ROOT / "manifests").glob("*.toml")))
    for mode in "w", "w:gz":
        file = io.BytesIO()
        with tarfile.open(fileobj=file, mode=mode) as archive:
            for path, text in entries.items():
                entry = tarfile.TarInfo(path)
                entry.size = len(text)
                archive.addfile(entry, io.BytesIO(text.encode()))
        yield file.getvalue()


if __name__ == "__main__":
    models = safetensors, templates, tokenizer, replies
    for make in *models, messages, flat_values, packages_, pictures, tables:
        folder = Path(sys.argv[1], make.__name__.rstrip("_"))
        folder.mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(make()):
            (folder / f"seed-{number}").write_bytes(seed)
