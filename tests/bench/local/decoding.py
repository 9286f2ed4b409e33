"""Samples of one prompt from SmolLM2-135M, the size of SmolVLM-256M's decoder."""

import shutil
from functools import partial

from comparison import compare, fastest, worst
from local import llama
from local.work import SMOLLM, THREADS, VARIED, Files, Work, lengths_of
from safetensors.torch import load_file, save_file

WORK = Work(SMOLLM, picture_side=0, prompt_tokens=64, new_tokens=128, end_word=" in")
WARM_UP_TOKENS = 16
COLD = "stages.warm_up.skip=true"


class Decoding:
    def __init__(self):
        self.files = Files(WORK)
        changes = "models.vlm.temperature=0", "models.vlm.max_tokens=16"
        (self.greedy,) = self.files.run_logged(*self.arguments(1), COLD, *changes)["replies"]

    def arguments(self, samples):
        warm_up = self.files.write("warm_up.json", self.files.warm_up_prompts * samples)
        return [
            "decode.toml",
            self.files.prompts * samples,
            f"data.warm_up.path={warm_up}",
            f"stages.warm_up.sampling.max_tokens={WARM_UP_TOKENS}",
        ]

    def run(self, samples, *changes):
        return self.files.run(*self.arguments(samples), *changes)

    def require_our_greedy_reply(self, peer):
        tokens = self.greedy["tokens"]
        assert peer.do("greedy", length=len(tokens))["tokens"] == tokens

    def row(self, peer, choices, lengths, *changes):
        """The peer writes replies of our `lengths`, with the fastest of its `choices`."""

        def ours():
            result = self.run(len(lengths), *changes)
            written = result["summary"]["models"]["vlm"]["output_tokens"]
            assert written == sum(lengths) + WARM_UP_TOKENS * len(lengths), (written, lengths)
            return result

        theirs = partial(peer.do, "sample", lengths=lengths)
        best, trials = fastest(theirs, choices)
        result = compare(ours, partial(theirs, **best))
        for side in "ours", "theirs":
            result[side]["tokens_per_second"] = sum(lengths) / result[side]["seconds"]["median"]
        return result | {"lengths": lengths, "their_best": best, "their_trials": trials}

    def rows(self, peer, choices, *changes):
        fixed = [{"index": 0, "tokens": [0] * WORK.new_tokens}] * WORK.group
        varied = self.files.run_varied(fixed, *self.arguments(WORK.group), COLD, *changes)
        return {
            "fixed": self.row(peer, choices, lengths_of(fixed), *changes),
            "varied": self.row(peer, choices, lengths_of(varied["replies"]), *changes, VARIED),
        }

    def write_in_fp32(self):
        folder = shutil.copytree(self.files.checkpoint, self.files.folder / "widened")
        weights = load_file(self.files.checkpoint / "model.safetensors")
        widened = {name: weight.float() for name, weight in weights.items()}
        save_file(widened, folder / "model.safetensors")
        return folder

    def against_llama(self, kind, *changes):
        path = llama.convert(self.files.checkpoint, self.files.folder, kind)
        prompt = self.greedy["prompt_tokens"]
        with llama.start(path, prompt=prompt, warm_up_tokens=WARM_UP_TOKENS) as peer:
            result = worst(self.rows(peer, llama.ATTENTIONS, *changes))
            result["one_sample"] = self.row(peer, llama.ATTENTIONS[:2], [WORK.new_tokens], *changes)
            if kind == "fp32":  # We keep the checkpoint's bf16 numbers, and so read half the bytes.
                widened = f"models.vlm.checkpoint={self.write_in_fp32()}"
                best, lengths = map(result["rows"]["fixed"].get, ["their_best", "lengths"])
                result["checkpoint_in_fp32"] = self.row(peer, [best], lengths, *changes, widened)
            if kind not in llama.QUANTISED:  # Rounding that coarse changes a reply.
                self.require_our_greedy_reply(peer)
            system = peer.do("system")["features"]
        return result | {"their_weights": llama.weights_by_type(path), "their_system": system}


def described(peer, result):
    return {"peer": peer, "work": vars(WORK), "threads": THREADS} | result
