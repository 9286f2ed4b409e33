"""A step of SFT with LoRA on SmolVLM-256M, on photographs with answers of uneven lengths, against
TRL."""

import math
import random
from functools import partial

import transformers
from comparison import TRL, compare, fastest, peer_python, publish
from eval_photos import write_photograph
from local.arithmetic import matrix_rate, smolvlm_operations
from local.work import SMOLVLM, THREADS, WORDS, Files, Work, write_adapter
from pretrained import download

WORK = Work(SMOLVLM, picture_side=0, prompt_tokens=0, new_tokens=1, prompts=4)
ANSWER_WORDS = 12, 300, 40, 120
PROMPT_TOKENS = 78  # With the picture's 64.

if __name__ == "__main__":
    files = Files(WORK, download(SMOLVLM))
    words = random.Random(0)
    for item in files.prompts + files.warm_up_prompts:
        item["picture"] = write_photograph(files.folder, item["index"], 1024)
        item["answer"] = " ".join(words.choices(WORDS, k=ANSWER_WORDS[item["index"] % 4]))
    adapter = write_adapter(files.folder / "adapter", files.checkpoint)
    changes = [
        f"models.vlm.adapter={adapter}",
        f"data.warm_up.path={files.write('warm_up.json', files.warm_up_prompts)}",
        f"stages.warm_up.batch={WORK.prompts}",
    ]
    losses = {}

    def ours():
        result = files.run("sft.toml", files.prompts, *changes)
        losses["our_loss"] = result["metrics"]["loss"]["mean"]
        return result

    def theirs():
        result = train(**best)
        losses["their_loss"] = result["loss"]  # It scores a line break after each end token too.
        assert math.isclose(*losses.values(), rel_tol=0.03), losses
        return result

    with files.peer(peer_python(TRL), "sft_peer.py", adapter=adapter) as peer:
        train = partial(peer.do, "train")
        eager, trials = fastest(train, ({"micro_batch": n, "compiled": False} for n in (4, 2, 1)))
        best, more = fastest(train, [eager, eager | {"compiled": True}])
        result = compare(ours, theirs, repeats=2)

    config = transformers.AutoConfig.from_pretrained(files.checkpoint)
    operations = sum(
        smolvlm_operations(config, 1, PROMPT_TOKENS + count, count, backward=True)
        for count in ANSWER_WORDS
    )
    rate = matrix_rate()
    result["share_of_matrix_rate"] = operations / result["ours"]["seconds"]["median"] / rate
    facts = {"threads": THREADS, "matrix_rate": rate, "their_trials": trials + more}
    publish({"peer": "TRL's SFTTrainer", **result, **losses, **facts})
