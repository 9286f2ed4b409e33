"""transformers' side of decoding."""

import time

import torch
import transformers
from compiling import after_compiling, sampler_options
from serving import serve, task

model = transformers.AutoModelForCausalLM.from_pretrained(task.checkpoint, dtype="float32")
prompt = torch.tensor([task.prompt])


@torch.inference_mode()
def generate(length, **options):
    options |= {"attention_mask": torch.ones_like(prompt), "eos_token_id": []}
    return model.generate(prompt, max_new_tokens=length, **options)[:, prompt.numel() :]


@after_compiling
def sample(lengths, sampler):
    """`generate` keeps a finished row in its batch, so only the longest one counts."""
    options = {"do_sample": True, "top_k": 0, "num_return_sequences": len(lengths)}
    options |= sampler_options(sampler, len(task.prompt) + task.new_tokens)
    began = time.perf_counter()
    replies = generate(max(lengths), **options)
    seconds = time.perf_counter() - began
    assert replies.shape == (len(lengths), max(lengths))
    return {"seconds": seconds}


def greedy(length):
    return {"tokens": generate(length, do_sample=False)[0].tolist()}


serve(sample, greedy)
