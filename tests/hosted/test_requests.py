"""Our requests equal those that the official clients send to the same recorder.

The clients are given our PNG files, once their pixels have been checked, and our seed.
"""

import base64
import io
import json

import openai
import pytest
from bench import KEY, SCHEMA, ask, noise, same_pixels
from google import genai
from google.genai import types
from PIL import Image

SHOW = {
    "use": "prompted/thinker",
    "trace_end": "",
    "template": "{{ prompt }}",
    "system": "Be brief.",
}
PROMPT = 'Héllo "there"\r\n--boundary\t🙂'
SAMPLING = {"temperature": 0.5, "top_p": 0.9, "max_tokens": 20}
TURNS = [("user", "One?"), ("assistant", "Yes."), ("user", "Two?")]
TALK = {
    "messages": [{"role": role, "content": [text]} for role, text in TURNS],
    "reply_schema": json.dumps(SCHEMA),
    "want_logprobs": True,
}


@pytest.fixture
def official(bench):
    return openai.OpenAI(base_url=f"{bench.service.url}/v1", api_key=KEY)


@pytest.fixture
def google(bench):
    with genai.Client(
        api_key=KEY, vertexai=False, http_options={"base_url": bench.service.url}
    ) as client:
        yield client


@pytest.fixture
def pictures(bench):
    return {
        bench.save(f"{i}.png", picture): picture
        for i, picture in enumerate([noise(31, 17), noise(8, 40)])
    }


def files_of(request, pictures):
    assert len(request.pictures) == len(pictures)
    assert all(map(same_pixels, request.pictures, pictures.values()))
    return [part for part in request.parts if isinstance(part, bytes)]


def assert_equal_requests(service):
    def essence(request):
        kind = request.headers["content-type"].split(";")[0]
        keys = [request.headers.get(name) for name in ("authorization", "x-goog-api-key")]
        body = (
            request.json if kind == "application/json" else sorted(request.form, key=lambda f: f[0])
        )
        return request.method, request.path, kind, keys, body

    ours, theirs = service.requests
    assert essence(ours) == essence(theirs)


def test_openai_chat_with_pictures(bench, service, official, pictures):
    row = {"prompt": PROMPT, "images": list(pictures)}
    options = {"detail": "low", "reasoning_effort": "low", "extra_body": {"top_k": 5}}
    bench.evaluate("openai/chat", [row], prompted=SHOW, **SAMPLING, **options)
    (ours,) = service.requests
    urls = [
        "data:image/png;base64," + base64.b64encode(f).decode() for f in files_of(ours, pictures)
    ]
    parts = [{"type": "image_url", "image_url": {"url": url, "detail": "low"}} for url in urls]
    official.chat.completions.create(
        model="test-model",
        messages=[
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": [*parts, {"type": "text", "text": PROMPT}]},
        ],
        seed=ours.json["seed"],
        reasoning_effort="low",
        extra_body={"top_k": 5},
        **SAMPLING,
    )
    assert_equal_requests(service)


def test_openai_chat_with_schema_and_logprobs(bench, service, official):
    bench.evaluate("openai/chat", [TALK])
    (ours,) = service.requests
    official.chat.completions.create(
        model="test-model",
        messages=[{"role": role, "content": text} for role, text in TURNS],
        seed=ours.json["seed"],
        response_format={
            "type": "json_schema",
            "json_schema": {"name": "reply", "schema": SCHEMA, "strict": True},
        },
        logprobs=True,
        top_logprobs=5,
    )
    assert_equal_requests(service)
    sent = ours.json["response_format"]["json_schema"]["schema"]
    assert list(sent["properties"]) == ["sure", "answer"]  # The order in which a model writes.


def test_openai_generation(bench, service, official):
    options = {"size": "1024x1536", "quality": "low"}
    extra = {"background": "transparent"}
    bench.evaluate(
        "openai/images", [ask(PROMPT)], input_fidelity="high", extra_body=extra, **options
    )
    official.images.generate(model="test-model", prompt=PROMPT, **options, **extra)
    assert_equal_requests(service)


def test_openai_edit_with_several_pictures_and_a_mask(bench, service, official, pictures):
    row = ask(PROMPT, images=list(pictures), mask=bench.save("mask.png", noise(31, 17, seed=1)))
    options = {"size": "auto", "input_fidelity": "high", "extra_body": {"a": {"b": [1.5, True]}}}
    bench.evaluate("openai/images", [row], **options)
    (ours,) = service.requests
    mask = dict(ours.form)["mask"][2]
    assert Image.open(io.BytesIO(mask)).size == (31, 17)
    official.images.edit(
        model="test-model",
        prompt=PROMPT,
        image=[("picture.png", file) for file in files_of(ours, pictures)],
        mask=("picture.png", mask),
        **options,
    )
    assert_equal_requests(service)


def test_openai_edit_of_one_transparent_picture(bench, service, official):
    picture = noise(9, 9, channels=4)
    bench.evaluate("openai/images", [ask(PROMPT, images=bench.save("a.png", picture))])
    (file,) = files_of(service.requests[0], {"a.png": picture})
    official.images.edit(model="test-model", prompt=PROMPT, image=("picture.png", file))
    assert_equal_requests(service)


def test_gemini_chat_with_pictures(bench, service, google, pictures):
    row = {"prompt": PROMPT, "images": list(pictures)}
    extra = {"generationConfig": {"topK": 5}}
    bench.evaluate(
        "gemini/chat", [row], prompted=SHOW, extra_body=extra, aspect_ratio="1:1", **SAMPLING
    )
    (ours,) = service.requests
    parts = [types.Part.from_bytes(data=f, mime_type="image/png") for f in files_of(ours, pictures)]
    config = types.GenerateContentConfig(
        system_instruction="Be brief.",
        seed=ours.json["generationConfig"]["seed"],
        temperature=0.5,
        top_p=0.9,
        top_k=5,
        max_output_tokens=20,
    )
    google.models.generate_content(model="test-model", contents=[*parts, PROMPT], config=config)
    assert_equal_requests(service)


def test_gemini_chat_with_schema_and_logprobs(bench, service, google):
    bench.evaluate("gemini/chat", [TALK], base_url=service.url + "/", model="models/test-model")
    config = types.GenerateContentConfig(
        seed=service.requests[0].json["generationConfig"]["seed"],
        response_mime_type="application/json",
        response_json_schema=SCHEMA,
        response_logprobs=True,
        logprobs=5,
    )
    contents = [
        types.ModelContent(text) if role == "assistant" else types.UserContent(text)
        for role, text in TURNS
    ]
    google.models.generate_content(model="test-model", contents=contents, config=config)
    assert_equal_requests(service)


def test_gemini_interleaved(bench, service, google):
    shape = {"aspect_ratio": "16:9", "image_size": "2K"}
    bench.evaluate("gemini/chat", [ask(PROMPT, want_images=True)], **shape)
    config = types.GenerateContentConfig(
        seed=service.requests[0].json["generationConfig"]["seed"],
        response_modalities=["TEXT", "IMAGE"],
        image_config=types.ImageConfig(**shape),
    )
    google.models.generate_content(model="test-model", contents=PROMPT, config=config)
    assert_equal_requests(service)


def test_each_item_sends_a_seed_of_its_own_that_fits_31_bits(bench, service):
    bench.evaluate("openai/images", [ask(str(i)) for i in range(20)], send_seed=True)
    seeds = {request.json["seed"] for request in service.requests}
    assert len(seeds) == 20
    assert all(0 <= seed < 2**31 for seed in seeds)
