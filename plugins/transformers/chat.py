"""The component transformers/chat."""

from __future__ import annotations

import copy
import functools
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import redraft
import torch
import transformers
from chat_sizes import EXPERTS, Dimensions
from conversation import Format, Pass, Prompt
from loading import Checkpoint
from micro_batch import Sample, Trainer
from padding import alike, within
from peft_adapter import Adapter, fused_experts, merged, save_adapter, with_new_lora
from processing import open_processor, save_processor
from quantised_decoder import quantise_decoder
from redraft.checkpoints import digest_folder
from redraft.parking import Parked
from redraft.training import TorchPolicy, TrainedWeights
from sampling import Reply, Sampler, Sampling


def ask_the_same(first: redraft.Item, second: redraft.Item) -> bool:
    """Items that differ in their `reply_tokens` alone are not of one group."""
    given = {"reply_tokens": None}
    return first.group == second.group or (
        "reply_tokens" in second.input and first.input | given == second.input | given
    )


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
        has_default_lora = options["lora"] and not (self._adapter or options["lora"].get("targets"))
        if has_default_lora and fused_experts(model):
            redraft.warn(f"`lora` leaves the experts as they are unless `targets` has '{EXPERTS}'")
        if options["quantize"]:
            quantise_decoder(model, options["quantize"], setup.device)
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
        sizes = Dimensions(model.config.to_dict())
        self._batch_tokens = sizes.batch_tokens(options, on_cpu=setup.device == "cpu")
        self._sampler = Sampler(model, self._format, self._batch_tokens)
        self._trainer = Trainer(model, self._sampler, self.weights)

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
                    if item.wants_rollout and item.input.get("reply_tokens") is not None:
                        call.emit(item, self._output_of_given(item, prompt))
                    else:
                        limit = min(sampling.max_tokens, self._context - len(prompt))
                        replies.append(Reply(item, prompt, limit))
                except redraft.BadInput as error:
                    call.fail(item, error)
            at_start = replies and items[0].wants_base_weights
            with self.weights.as_at_start() if at_start else torch.no_grad():
                for batch in alike(replies, lambda reply: reply.prompt):
                    self._sampler.write(batch, sampling)
                    for reply in batch:
                        call.emit(reply.item, self._output_of_drawn(reply))

    def begin(self, keep_reference: bool) -> None:
        if not self.weights.present:
            raise redraft.BadInput("`quantize` freezes the model; add `lora` to train it")
        super().begin(keep_reference)

    def train(self, training: redraft.Training) -> None:
        for batch in within(self._batch_tokens, self._samples(training), Sample.lengths):
            self._trainer.learn(batch, training)
            for sample in batch:
                training.emit(sample.example)

    def park(self, folder: Path) -> None:
        self._parked = Parked(
            folder, self._model, others=self.weights.changeable(), reload=lambda: self._load()[0]
        )

    def restore(self) -> None:
        self._parked.restore()

    def digest(self, base_weights: bool) -> str:
        return self.weights.digest(self._files_digest, base_weights)

    def export(self, form: str, folder: Path) -> None:
        if form == "merged" and self._options["quantize"]:
            raise redraft.BadInput("a model with `quantize` exports only its adapter")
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
        precision = filter(None, [self._options["dtype"], self._options["quantize"]])
        return "/".join([*(digest_folder(one.folder) for one in sources), *precision])

    def _generation_like_ours(self) -> Any:
        """With it, transformers writes the same greedy replies."""
        config = copy.deepcopy(self._generation_config)
        config.repetition_penalty = config.no_repeat_ngram_size = None
        config.eos_token_id = self._format.end_tokens
        config.suppress_tokens = self._format.masked or None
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
        last: tuple[redraft.Item, Prompt] | None = None

        def read(item: redraft.Item) -> Prompt:
            nonlocal last
            if last is None or not ask_the_same(last[0], item):
                last = item, self._read_prompt(item.input)
            return last[1]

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

    def _samples(self, training: redraft.Training) -> Iterator[Sample]:
        """Answers for the examples that are bad or are only to be checked, and gives the others."""
        sampling = Sampling(**training.sampling)
        prompt_of = self._prompt_reader()
        for example in training:
            if example.target is None:
                sampling.require_trainable()
            try:
                passes = self._passes(example, prompt_of(example), sampling.temperature)
                if not passes[-1].reply and not training.check_only:
                    raise redraft.BadInput("there is no target, and no rollout's tokens")
            except redraft.BadInput as error:
                training.fail(example, error)
                continue
            if training.check_only:
                training.emit(example)
            else:
                yield Sample(example, passes)

    def _passes(self, example: redraft.Example, prompt: Prompt, temperature: float) -> list[Pass]:
        tokens = example.rollout["tokens"] if example.rollout else []
        passes = [Pass(prompt, tokens, temperature=temperature)]
        if example.rollout is None and example.target is not None:
            messages = example.input["messages"]
            passes = self._format.demonstration(messages, prompt, example.target["content"])
        for one in passes:
            self._require_possible(one)
        return passes

    def _require_possible(self, one: Pass) -> None:
        self._format.require_allowed(one.reply)
        if len(one) > self._context:
            raise redraft.BadInput(
                f"prompt and reply have {len(one)} tokens, and the model's context is "
                f"{self._context}"
            )

    def _output(self, prompt: Prompt, tokens: list[int]) -> dict[str, Any]:
        output: dict[str, Any] = {
            "content": [self._format.decode_reply(tokens)],
            "finish": "stop" if tokens and tokens[-1] in self._format.end_tokens else "length",
            "usage": {"input_tokens": len(prompt), "output_tokens": len(tokens)},
        }
        if prompt.picture_sizes:
            output["picture_sizes"] = prompt.picture_sizes
        return output

    def _output_of_drawn(self, reply: Reply) -> dict[str, Any]:
        output = self._output(reply.prompt, reply.tokens)
        if reply.item.input.get("want_logprobs"):
            output["logprobs"] = reply.logprobs
        if reply.item.wants_rollout:
            version = self.weights.version
            output["rollout"] = {"logp": reply.logp, "version": version, "tokens": reply.tokens}
        return output

    def _output_of_given(self, item: redraft.Item, prompt: Prompt) -> dict[str, Any]:
        """For the tokens that a server drew. With none, it tells what the server must know."""
        if prompt.literals:
            raise redraft.BadInput(
                f"a message spells the special token {prompt.literals[0]}, which is text here and "
                "would be that token to a server; remove it, or sample without `sampler`",
                port="messages",
            )
        tokens = item.input["reply_tokens"]
        self._require_possible(Pass(prompt, tokens))
        rollout = {"tokens": tokens, "version": self.weights.version, "prompt": prompt.tokens}
        if not tokens:
            rollout |= {"masked": self._format.masked, "ends": self._format.end_tokens}
        return self._output(prompt, tokens) | {"rollout": rollout}
