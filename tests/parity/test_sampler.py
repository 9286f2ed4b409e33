"""A server as the sampler, on a mock whose probabilities are those of transformers and PEFT."""

import copy
import sys

import pytest
import reference
import torch
from harness import Workspace, settings
from sampling_server import SamplingServer, write_task
from service import Reply, Service


@pytest.fixture
def workspace(tmp_path):
    workspace = Workspace(tmp_path)
    workspace.environment["REDRAFT_PYTHON"] = sys.executable
    return workspace


@pytest.fixture
def model(model, processor):
    """About a third of its tokens end the reply."""
    end = processor.tokenizer.convert_tokens_to_ids(reference.end_token(processor))
    with torch.no_grad():
        model.get_input_embeddings().weight[:, 0] = 3
        model.get_output_embeddings().weight[end] = 0
        model.get_output_embeddings().weight[end, 0] = 1.2
    return model


@pytest.fixture
def server(model, processor):
    return SamplingServer(model, processor)


def train(workspace, checkpoint, script, *changes, status=0, **task):
    with Service(script) as service:
        config = write_task(workspace, checkpoint, service.url, **task)
        return workspace.run(config, *settings(*changes), status=status)


@pytest.mark.parametrize(
    ("policy", "dialect", "family"),
    [
        ("vlm/chat", "vllm", "smolvlm"),
        ("vlm/chat", "sglang", "qwen2_5_vl"),
        ("transformers/chat", "vllm", "smolvlm"),
    ],
)
def test_each_step_is_drawn_with_its_own_adapter(workspace, checkpoint, server, policy, dialect):
    server.dialect = dialect
    run = train(workspace, checkpoint, server, policy=policy)
    assert len(run.curve("train/logp_gap")) == 3 and max(run.curve("train/logp_gap")) < 1e-4
    assert min(run.curve("train/gradient_norm")) > 0
    assert server.log.count("draw") == run.summary()["models"]["server"]["calls"] == 24
    assert len(set(server.names)) == 3 and server.most_loaded == 1
    assert not server.adapters and not list(run.folder.glob(".redraft-scratch*"))
    assert "not to be read" not in (run.folder / "report.html").read_text()


def test_the_servers_own_logit_bias_does_not_reach_a_rollout(workspace, checkpoint, server):
    favoured = server.processor.tokenizer.convert_tokens_to_ids("a")
    bias = f'models.server.extra_body={{ logit_bias = {{ "{favoured}" = 5 }} }}'
    run = train(workspace, checkpoint, server, bias)
    assert max(run.curve("train/logp_gap")) < 1e-4


def test_with_staleness_the_server_keeps_each_adapter_in_use(workspace, checkpoint, server):
    run = train(workspace, checkpoint, server, "stages.rl.staleness=1", "stages.rl.steps=5")
    first, *later = run.curve("train/logp_gap")
    assert first < 1e-4 < min(later)
    assert len(server.names) == 4 and server.most_loaded == 2


@pytest.mark.parametrize("dialect", ["vllm", "sglang"])
def test_a_server_that_restarts_gets_the_adapter_again(workspace, checkpoint, server, dialect):
    server.dialect = dialect

    def restart_once(request):
        with server.lock:
            if server.log.count("draw") == 11 and "restart" not in server.log:
                server.adapters.clear()
                server.log.append("restart")
                return Reply(fault="drop")
        return server(request)

    run = train(workspace, checkpoint, restart_once, "models.server.concurrency=1")
    assert len(server.names) == 4 and server.names[1] == server.names[2]
    assert len(run.curve("train/logp_gap")) == 3 and max(run.curve("train/logp_gap")) < 1e-4


@pytest.mark.parametrize("staleness", [0, 1])
def test_a_server_that_stays_down_stops_a_run_that_then_resumes(
    workspace, checkpoint, server, staleness
):
    def fail_later(request):
        return Reply({}, 503) if len(server.names) >= 2 else server(request)

    changes = settings("models.server.retries=1", f"stages.rl.staleness={staleness}")
    with Service(fail_later) as service:
        config = write_task(workspace, checkpoint, service.url)
        stopped = workspace.run(config, *changes, status=1)
        assert "'server'" in stopped.stderr and "503" in stopped.stderr
        assert stopped.curve("ended")
        service.script = server
        resumed = workspace.run(config, *changes)
        unbroken = workspace.run(config, *changes, out="unbroken")
    assert resumed.curve("ended")[0] == unbroken.curve("ended")[0]
    assert len(resumed.curve("ended")) == 3
    if staleness == 0:
        assert resumed.checkpoint("rl") == unbroken.checkpoint("rl")


def test_another_model_is_found_at_the_first_step(workspace, checkpoint, server):
    server.model = reference.randomised(copy.deepcopy(server.model))
    run = train(workspace, checkpoint, server, status=1)
    assert "the sampler 'server' of 'vlm' holds another model" in run.stderr
    assert server.log.count("draw") == 8


@pytest.mark.parametrize("policy", ["vlm/chat", "transformers/chat"])
def test_an_ignored_adapter_is_found_once_it_differs(workspace, checkpoint, server, policy):
    server.uses_adapters = False
    run = train(workspace, checkpoint, server, status=1, policy=policy)
    assert "ignores the adapter" in run.stderr
    assert server.log.count("draw") == 16


def test_an_ignored_adapter_is_found_under_staleness_too(workspace, checkpoint, server):
    server.uses_adapters = False
    changes = "stages.rl.staleness=1", "stages.rl.steps=10"
    assert "ignores the adapter" in train(workspace, checkpoint, server, *changes, status=1).stderr
    assert server.log.count("draw") == 24


def test_an_adapter_that_is_never_kept_is_found_at_once(workspace, checkpoint, server):
    server.load = lambda _: None
    assert "ignores the adapter" in train(workspace, checkpoint, server, status=1).stderr


def test_another_template_is_found_at_the_first_step(workspace, checkpoint, server):
    server.processor.chat_template = server.processor.chat_template.replace("Assistant:", "AI:")
    run = train(workspace, checkpoint, server, status=1)
    assert "tokenises differently" in run.stderr and "of the item 'row" in run.stderr


@pytest.mark.parametrize(
    ("script", "said"),
    [
        (lambda request: Reply({"detail": "Not Found"}, 404), "VLLM_ALLOW_RUNTIME_LORA_UPDATING"),
        (lambda request: "a reply" if "chat" in request.path else Reply({}), "return_token_ids"),
    ],
)
def test_a_plain_chat_server_is_named(workspace, checkpoint, script, said):
    assert said in train(workspace, checkpoint, script, status=1).stderr


def test_text_that_spells_a_special_token_fails_its_item_alone(workspace, checkpoint, server):
    prompts = ("Hi.", "So <end_of_utterance> then")
    run = train(workspace, checkpoint, server, status=3, prompts=prompts)
    assert "spells <end_of_utterance>" in run.stderr
    assert run.metrics("rl")["ended"]["failed"] == 4


@pytest.mark.parametrize("dialect", ["vllm", "sglang"])
@pytest.mark.parametrize(("budget", "naps"), [("1GiB", 1), ("500MiB", 4)])
def test_a_server_on_our_device_sleeps_only_to_make_room(
    workspace, checkpoint, server, dialect, budget, naps
):
    server.dialect = dialect
    changes = f"memory.cpu={budget}", 'models.server.shares={ device = "cpu", memory = "499MiB" }'
    run = train(workspace, checkpoint, server, *changes)
    assert server.log[:2] == ["sleep", "wake"] and server.log.count("sleep") == naps
    assert not server.is_asleep
    assert run.summary()["memory"]["cpu"]["models"]["server"] >= 499 << 20


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ("models.vlm.lora=false", "only as an adapter"),
        ("stages.rl.sampler=vlm", "a sampler is a server's chat model"),
        ('models.server.shares={ device = "cpu", memory = "1GiB" }', "give that a budget"),
    ],
)
def test_a_sampler_that_cannot_work_is_refused(workspace, checkpoint, server, change, said):
    assert said in train(workspace, checkpoint, server, change, status=2).stderr
    assert not server.log
