"""The step of configs/omniverifier.toml, with a checkpoint and prompts of random content."""

import random
import tomllib

import torch
import transformers
from harness import ROOT
from local import shapes
from local.work import WORDS, Files, Work, set_end_probability


def read(path):
    return tomllib.loads((ROOT / path).read_text())


CONFIG = read("configs/omniverifier.toml")
MODEL = CONFIG["models"]["vlm"]
(STAGE,) = (it for it in read("configs/common/verifier_dapo.toml")["stages"] if it["kind"] == "rl")
STAGE |= CONFIG["stages"]["dapo"]
STEP = ROOT / "tests/bench/gpu/step.toml"
SETTINGS = [
    f"models.vlm.dtype={MODEL['dtype']}",
    f"models.vlm.gradient_checkpointing={str(MODEL['gradient_checkpointing']).lower()}",
    f"models.vlm.max_pixels={MODEL['max_pixels']}",
    *(f"models.vlm.lora.{key}={value}" for key, value in MODEL["lora"].items()),
    f"stages.warm_up.group={STAGE['group']}",
    f"stages.warm_up.updates={STAGE['updates']}",
]


def write_narrow_checkpoint(folder, vocabulary_size, mean_reply):
    """A Qwen2.5-VL of two layers, whose replies end at each token with one probability."""
    import qwen
    from tokenizers.pre_tokenizers import ByteLevel

    alphabet = sorted(ByteLevel.alphabet())
    vocabulary, merges = shapes.vocabulary_and_merges(alphabet)
    words = vocabulary_size - 16  # The rest are special, or unused.
    tokenizer = qwen.tokenizer(
        dict(list(vocabulary.items())[:words]), merges[: words - len(alphabet)]
    )
    tokenizer.eos_token = "<|im_end|>"
    processor = transformers.Qwen2_5_VLProcessor(
        qwen.Qwen2VLImageProcessorPil(size=shapes.PIXELS),
        tokenizer,
        transformers.Qwen2VLVideoProcessor(),
        chat_template=qwen.SYSTEM_TEMPLATE,
    )
    config = qwen.tiny_config(processor)
    config.text_config.update({"vocab_size": vocabulary_size, "num_hidden_layers": 2})
    config.text_config.layer_types = config.text_config.layer_types[:2]
    config.vision_config.update({"depth": 2, "hidden_size": 32})
    config.vision_start_token_id = tokenizer.convert_tokens_to_ids("<|vision_start|>")
    torch.manual_seed(0)
    model = transformers.AutoModelForImageTextToText.from_config(config)
    set_end_probability(model, tokenizer.eos_token_id, 1 / mean_reply)
    model.to(torch.bfloat16).save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder


def make_files(checkpoint, prompts, steps, picture_side, words, new_tokens):
    """Each prompt has a picture of its own, and from half to one and a half times `words`."""
    work = Work(None, picture_side, 0, new_tokens, prompts, STAGE["group"], steps)
    files = Files(work, checkpoint)
    generator = random.Random(0)
    for prompt in files.prompts + files.warm_up_prompts:
        count = generator.randint(words // 2, 3 * words // 2)
        prompt["text"] = " ".join(generator.choices(WORDS, k=count))
    return files


def run(files, device, warm_up_prompts, *changes):
    warm_up = files.write("warm_up.json", warm_up_prompts)
    return files.run(
        STEP,
        files.prompts,
        *SETTINGS,
        f"models.vlm.device={device}",
        f"data.warm_up.path={warm_up}",
        f"stages.warm_up.batch={len(warm_up_prompts)}",
        f"stages.timed.batch={files.work.prompts}",
        *changes,
    )
