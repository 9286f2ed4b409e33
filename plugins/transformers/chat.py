"""The component transformers/chat."""

from __future__ import annotations

import contextlib
import copy
import functools
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import redraft
import torch
import transformers
from conversation import Format, Pass, Prompt
from loading import Checkpoint
from peft_adapter import Adapter, merged, save_adapter, with_new_lora
from processing import open_processor, save_processor
from redraft.checkpoints import digest_folder
from redraft.parking import Parked
from redraft.training import TorchPolicy, TrainedWeights
from sampling import Reply, Sampler, Sampling, batches
from transformers.modeling_layers import GradientCheckpointingLayer


@redraft.component
class Chat(TorchPolicy):
    def __init__(self, setup: redraft.Setup) -> None:
        options = self._options = setup.options
        transformers.utils.logging.disable_progress_bar()
        self._checkpoint = Checkpoint(options)
        self._adapter = Adapter(options) if options["adapter"] else None
        processor = self._open_processor()
        self._seed = setup.seed
        model, self._adapted = self._load()
        model.to(setup.device)
        self._model = model.eval()  # Dropout would make a token's score differ from its draw.
        self.weights = TrainedWeights(model)
        if options["gradient_checkpointing"]:
            model.gradient_checkpointing_enable({"use_reentrant": False})

        # The checkpoint's penalties and filters would change the distribution behind our back.
        self._generation_config = model.generation_config
        if self._adapter and self._adapter.has("generation_config.json"):
            self._generation_config = self._adapter.open(transformers.GenerationConfig)
        model.generation_config = transformers.GenerationConfig()

        text = model.config.get_text_config()
        self._context = getattr(text, "max_position_embeddings", None) or sys.maxsize
        self._format = Format(processor, model, self._generation_config.eos_token_id)
        self._sampler = Sampler(model, self._format)

    def stream(self, call: redraft.Call) -> None:
        sampling = Sampling(**call.sampling)
        prompt_of = self._prompt_reader()
        for items in call.batches(self._options["sampling_batch"]):
            if items[0].wants_rollout:
                sampling.require_trainable()
            replies = []
            for item in items:
                try:
                    prompt = prompt_of(item)
                    limit = min(sampling.max_tokens, self._context - len(prompt))
                    replies.append(Reply(item, prompt, limit))
                except redraft.BadInput as error:
                    call.fail(item, error)
            with self.weights.as_at_start() if items[0].wants_base_weights else torch.no_grad():
                for batch in batches(replies):
                    self._sampler.write(batch, sampling)
                    for reply in batch:
                        call.emit(reply.item, self._output(reply))

    def train(self, training: redraft.Training) -> None:
        sampling = Sampling(**training.sampling)
        prompt_of = self._prompt_reader()
        for example in training:
            if example.target is None:
                sampling.require_trainable()
            try:
                passes = self._passes(example, prompt_of(example))
                if not passes[-1].reply and not training.check_only:
                    raise redraft.BadInput("there is no target, and no rollout's tokens")
            except redraft.BadInput as error:
                training.fail(example, error)
                continue
            if not training.check_only:
                temperature = sampling.temperature if example.rollout else 1
                score = functools.partial(self._sampler.score, passes, temperature)
                self._train_on(example, score, training)
            training.emit(example)

    def park(self, folder: Path) -> None:
        self._parked = Parked(
            folder, self._model, others=self.weights.changeable(), reload=lambda: self._load()[0]
        )

    def restore(self) -> None:
        self._parked.restore()

    def digest(self, base_weights: bool) -> str:
        return self.weights.digest(self._files_digest, base_weights)

    def export(self, form: str, folder: Path) -> None:
        if form == "merged":
            (merged(self._adapted) if self._adapted else self._model).save_pretrained(folder)
        elif form != "adapter":
            raise redraft.BadInput(f"there is no form '{form}'; expected adapter or merged")
        elif self._adapted is None:
            raise redraft.BadInput("a model without `lora` has no adapter; export it merged")
        else:
            save_adapter(self._adapted, self._adapter.base_weights if self._adapter else [], folder)
        self._generation_like_ours().to_json_file(folder / "generation_config.json")
        save_processor(self._open_processor(), folder)  # The one in use has a token of ours.

    @functools.cached_property
    def _files_digest(self) -> str:
        sources = filter(None, [self._checkpoint, self._adapter])
        return "/".join([*(digest_folder(one.folder) for one in sources), self._options["dtype"]])

    def _generation_like_ours(self) -> Any:
        """With it, transformers writes the same greedy replies."""
        config = copy.deepcopy(self._generation_config)
        config.repetition_penalty = config.no_repeat_ngram_size = None
        config.eos_token_id = self._format.end_tokens
        config.suppress_tokens = (~self._format.allowed).nonzero().flatten().tolist() or None
        return config

    def _open_processor(self) -> Any:
        return open_processor(self._checkpoint, self._adapter, self._options)

    def _load(self) -> tuple[Any, Any]:
        """The model as it starts, and PEFT's wrapper if it has an adapter."""
        options = self._options
        model = self._checkpoint.model(options["dtype"])
        torch.manual_seed(self._seed)
        if self._adapter:
            return model, self._adapter.put_on(model, options["lora"])
        return model, with_new_lora(model, options["lora"]) if options["lora"] else None

    def _prompt_reader(self) -> Callable[[redraft.Item], Prompt]:
        """For one call. A group's pictures are prepared once."""
        last: dict[int, Prompt] = {}

        def read(item: redraft.Item) -> Prompt:
            if item.group not in last:
                last.clear()
                last[item.group] = self._read_prompt(item.input)
            return last[item.group]

        return read

    def _read_prompt(self, request: dict[str, Any]) -> Prompt:
        if request.get("reply_schema") is not None:
            raise redraft.BadInput(
                "transformers/chat cannot hold a reply to a schema; set `structured = false`, or "
                "use vlm/chat or openai/chat"
            )
        try:
            prompt = self._format.prompt(request["messages"])
        except redraft.BadInput as error:
            raise redraft.BadInput(str(error), port="messages") from error
        limit = min(self._options["max_prompt_tokens"] or self._context, self._context - 1)
        if len(prompt) > limit:
            raise redraft.BadInput(
                f"the prompt has {len(prompt)} tokens and the limit is {limit}; shorten it, shrink "
                "its pictures with `processor`, or raise max_prompt_tokens within the context",
                port="messages",
            )
        return prompt

    def _passes(self, example: redraft.Example, prompt: Prompt) -> list[Pass]:
        passes = [Pass(prompt, example.rollout["tokens"] if example.rollout else [])]
        if example.rollout is None and example.target is not None:
            messages = example.input["messages"]
            passes = self._format.demonstration(messages, prompt, example.target["content"])
        allowed = self._format.allowed
        for one in passes:
            for token in one.reply:
                if not 0 <= token < len(allowed) or not allowed[token]:
                    raise redraft.BadInput(f"the reply holds the token {token}, which none may")
            if (length := len(one.prompt) + len(one.reply)) > self._context:
                raise redraft.BadInput(
                    f"prompt and reply have {length} tokens, and the model's context is "
                    f"{self._context}"
                )
        return passes

    def _output(self, reply: Reply) -> dict[str, Any]:
        output: dict[str, Any] = {
            "content": [self._format.decode_reply(reply.tokens)],
            "finish": "stop" if reply.ended else "length",
            "usage": {"input_tokens": len(reply.prompt), "output_tokens": len(reply.tokens)},
        }
        if reply.prompt.picture_sizes:
            output["picture_sizes"] = reply.prompt.picture_sizes
        if reply.item.input.get("want_logprobs"):
            output["logprobs"] = reply.logprobs
        if reply.item.wants_rollout:
            version = self.weights.version
            output["rollout"] = {"logp": reply.logp, "version": version, "tokens": reply.tokens}
        return output

    def _train_on(
        self,
        example: redraft.Example,
        score: Callable[[], torch.Tensor],
        training: redraft.Training,
    ) -> None:
        reference = None
        if training.wants_kl:
            with self.weights.as_reference():
                reference = score()
        with torch.no_grad() if training.score_only else self._checkpointing():
            logp = score()
            kl = None if reference is None else (reference - logp).expm1() - (reference - logp)
            weights = training.weigh(example, logp, kl)
            if any(weights.logp) or any(weights.kl):
                loss = logp @ logp.new_tensor(weights.logp)
                if kl is not None:
                    loss = loss + kl @ kl.new_tensor(weights.kl)
                self.weights.add_gradient([loss])

    @contextlib.contextmanager
    def _checkpointing(self) -> Iterator[None]:
        """A layer is checkpointed only in training mode. Its parts stay out of that mode."""
        layers = [
            module
            for module in self._model.modules()
            if isinstance(module, GradientCheckpointingLayer) and module.gradient_checkpointing
        ]
        try:
            for layer in layers:
                layer.training = True
            yield
        finally:
            for layer in layers:
                layer.training = False
