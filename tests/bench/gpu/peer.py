"""The peer's side of gpu_rl_step: TRL's GRPOTrainer, or else the same step written out with
transformers and peft. It makes one update where we make two, which spares it a forward pass."""

import gc
import sys
import time
import zlib
from pathlib import Path

import peft
import torch
import transformers
from PIL import Image

sys.path.append(str(Path(__file__).parents[1] / "local"))

from serving import serve, task

# cuDNN's attention makes a plan for each new shape, which is for each token.
torch.backends.cuda.enable_cudnn_sdp(False)

processor = transformers.AutoProcessor.from_pretrained(task.checkpoint, padding_side="left")
model = transformers.AutoModelForImageTextToText.from_pretrained(task.checkpoint, dtype="bfloat16")
# As in redraft, no framing token is drawn. A picture's would break the forward pass.
SAMPLING = {
    "min_new_tokens": task.new_tokens,
    "suppress_tokens": [*range(processor.tokenizer.vocab_size, model.lm_head.out_features)],
}
adapters = peft.LoraConfig(
    r=task.lora["rank"], lora_alpha=task.lora["alpha"], target_modules=r".*language_model.*_proj"
)
model = peft.get_peft_model(model.to(task.device), adapters)


def now():
    if model.device.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def checksum(tokens):
    return zlib.crc32(str(tokens).encode()) / 2**32


class Stopwatch(transformers.TrainerCallback):
    def on_step_begin(self, *_, **__):
        self.began = now()

    def on_step_end(self, *_, **__):
        self.seconds = now() - self.began


def trl_step(items, micro_batch):
    import datasets
    import trl

    columns = {
        "prompt": [[{"role": "user", "content": item["text"]}] for item in items],
        "image": [item["picture"] for item in items],
    }
    config = trl.GRPOConfig(
        output_dir=str(Path(task.folder, "trl")),
        use_cpu=model.device.type == "cpu",
        bf16=True,
        gradient_checkpointing=True,
        max_steps=1,
        num_generations=task.group,
        per_device_train_batch_size=micro_batch,
        gradient_accumulation_steps=len(items) * task.group // micro_batch,
        max_completion_length=task.new_tokens,
        generation_kwargs=SAMPLING,
        logging_steps=1,
        save_strategy="no",
        report_to="none",
        disable_tqdm=True,
    )
    stopwatch = Stopwatch()
    trainer = trl.GRPOTrainer(
        model,
        lambda completion_ids, **_: list(map(checksum, completion_ids)),
        config,
        datasets.Dataset.from_dict(columns).cast_column("image", datasets.Image()),
        processing_class=processor,
        callbacks=[stopwatch],
    )
    trainer.train()
    log = trainer.state.log_history[0]
    return stopwatch.seconds, int(log["num_tokens"]), log["grad_norm"]


def encode(items):
    turns = [
        [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": item["text"]}]}]
        for item in items
    ]
    texts = processor.apply_chat_template(turns, add_generation_prompt=True)
    pictures = [Image.open(item["picture"]) for item in items]
    return processor(text=texts, images=pictures, padding=True, return_tensors="pt").to(task.device)


def plain_step(items, micro_batch):
    trained = [weight for weight in model.parameters() if weight.requires_grad]
    optimiser = torch.optim.AdamW(trained, lr=1e-5, fused=True)
    model.gradient_checkpointing_enable({"use_reentrant": False})
    began = now()
    prompts = encode(items)
    drawing = {"do_sample": True, "top_k": 0, "max_new_tokens": task.new_tokens, **SAMPLING}
    rows = model.eval().generate(**prompts, num_return_sequences=task.group, **drawing)
    replies = rows[:, -task.new_tokens :]
    scores = torch.tensor([checksum(it) for it in replies.tolist()]).view(-1, task.group)
    advantages = ((scores.T - scores.mean(1)) / scores.std(1)).T.reshape(-1, 1).to(task.device)

    pixels = prompts.pixel_values.split(prompts.image_grid_thw.prod(1).tolist())
    mask = prompts.attention_mask.repeat_interleave(task.group, 0)
    mask = torch.cat([mask, torch.ones_like(replies)], 1)
    model.train()
    for part in torch.arange(len(rows)).split(micro_batch):
        groups = part // task.group
        with torch.autocast(model.device.type, torch.bfloat16):
            logits = model(
                input_ids=rows[part],
                attention_mask=mask[part],
                mm_token_type_ids=(rows[part] == processor.image_token_id).int(),
                pixel_values=torch.cat([pixels[group] for group in groups]),
                image_grid_thw=prompts.image_grid_thw[groups],
                logits_to_keep=task.new_tokens + 1,
                use_cache=False,
            ).logits[:, :-1]
        logp = logits.float().log_softmax(2).gather(2, replies[part, :, None])[..., 0]
        (-(logp * advantages[part]).sum() / replies.numel()).backward()
    norm = torch.nn.utils.clip_grad_norm_(trained, 1)
    optimiser.step()
    optimiser.zero_grad()
    return now() - began, int(mask.sum()), float(norm)


def step(with_trl, prompts, micro_batch):
    """Its `seconds` are infinite when it does not fit."""
    gc.collect()
    try:
        results = (trl_step if with_trl else plain_step)(task.items[:prompts], micro_batch)
    except torch.OutOfMemoryError:
        model.zero_grad()
        results = float("inf"), None, None
    return dict(zip(("seconds", "tokens", "gradient_norm"), results, strict=True))


def versions():
    names = "trl", "transformers", "peft", "torch"
    return {"versions": {it: sys.modules[it].__version__ for it in names if it in sys.modules}}


serve(step, versions)
