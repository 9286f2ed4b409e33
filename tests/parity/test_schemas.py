"""Replies held to a schema, as Python's JSON parser reads them."""

import json

import pytest
import qwen
import reference
from driver import ROLLOUTS, Plugin, PluginError, user

QUESTION = [user("Is it right?")]
TEXT = {"type": "string"}


def object_schema(**properties):
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    return json.dumps(schema | {"additionalProperties": False})


VERIFIER = object_schema(answer={"type": "boolean"}, explanation=TEXT, edit_prompt=TEXT)
JUDGE = object_schema(score={"type": "integer", "minimum": 1, "maximum": 10}, reason=TEXT)


def assert_follows_schemas(plugin, messages, count, sampling):
    """Returns the verdicts and the scores."""

    def replies(schema):
        outputs = plugin.call([messages] * count, sampling, reply_schema=schema)
        print(outputs[0]["content"])
        assert {output["finish"] for output in outputs} == {"stop"}
        return [json.loads(output["content"][0]) for output in outputs]

    verdicts, scores = replies(VERIFIER), replies(JUDGE)
    for verdict in verdicts:
        kinds = {key: type(value) for key, value in verdict.items()}
        assert kinds == {"answer": bool, "explanation": str, "edit_prompt": str}
    for score in scores:
        assert score.keys() == {"score", "reason"}
        assert score["score"] in range(1, 11)
    return {verdict["answer"] for verdict in verdicts}, {score["score"] for score in scores}


@pytest.mark.parametrize("max_tokens", [52, 70, 120])
def test_a_random_model_closes_its_reply_and_chooses_its_values(checkpoint, max_tokens):
    """The shortest verdict, with false and the end token, is 51 tokens of one byte."""
    with Plugin(checkpoint) as plugin:
        sampling = f"temperature = 5\nmax_tokens = {max_tokens}"
        verdicts, scores = assert_follows_schemas(plugin, QUESTION, 40, sampling)
    assert verdicts == {True, False}
    assert len(scores) > 5


def test_a_reply_that_cannot_fit_is_cut_off(checkpoint):
    with Plugin(checkpoint) as plugin:
        output = plugin.call([QUESTION], "max_tokens = 9", reply_schema=JUDGE)[0]
    assert (output["content"], output["finish"]) == (['{"score":'], "length")


def test_logprobs_are_from_before_the_mask(checkpoint, model, processor):
    with Plugin(checkpoint) as plugin:
        output = plugin.call([QUESTION], "max_tokens = 30", reply_schema=JUDGE, want_logprobs=True)
    logp = reference.reply_logp(model, processor, QUESTION, output[0]["details"]["tokens"], 1.0)
    ours = [entry["logp"] for entry in output[0]["logprobs"]]
    assert ours == pytest.approx(logp[:-1].tolist(), abs=1e-4)


@pytest.mark.parametrize("family", ["qwen3_vl"])
def test_a_thinking_model_is_given_an_empty_thought(checkpoint, processor):
    (checkpoint / "chat_template.jinja").write_text(qwen.THINKING_TEMPLATE)
    with Plugin(checkpoint) as plugin:
        output = plugin.call([QUESTION], "max_tokens = 40", reply_schema=JUDGE)[0]
    prompt = processor.decode(output["details"]["prompt_tokens"])
    assert prompt.endswith("assistant\n<think>\n\n</think>\n\n")
    assert "score" in json.loads(output["content"][0])


@pytest.mark.parametrize(
    ("schema", "flags", "message"),
    [('{"type": "string", "pattern": "a+"}', 0, "pattern"), (JUDGE, ROLLOUTS, "a rollout cannot")],
)
def test_refusals(checkpoint, schema, flags, message):
    with Plugin(checkpoint) as plugin, pytest.raises(PluginError, match=message):
        plugin.call([QUESTION], "temperature = 1", flags, reply_schema=schema)
