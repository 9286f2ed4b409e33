"""One whole RL step, here and in TRL's GRPOTrainer."""

import math
from collections import Counter
from functools import partial
from itertools import batched

from comparison import REPEATS, TRL, compare, fastest, peer_python, worst
from local.work import SAMPLERS, SMOLVLM, THREADS, VARIED, Files, Work, lengths_of, write_adapter

REAL_STEP = Work(SMOLVLM, picture_side=512, prompt_tokens=512, new_tokens=32, prompts=2)
GRADIENT_TOLERANCE = 1e-3
COLD = "stages.rl.skip=true"


class Steps:
    def __init__(self, work):
        self.files = files = Files(work)
        self.adapter = None
        self.settings = [
            f"data.warm_up.path={files.write('warm_up.json', files.warm_up_prompts)}",
            f"stages.rl.batch={work.prompts}",
            f"stages.rl.group={work.group}",
        ]
        if work.picture_side:  # SmolVLM's own setting would enlarge it and shrink it again.
            self.settings.append(f"models.vlm.longest_edge={work.picture_side}")
        if work.model:
            self.adapter = write_adapter(files.folder / "adapter", files.checkpoint)
            self.settings.append(f"models.vlm.adapter={self.adapter}")

    def arguments(self):
        return "timed_rl.toml", self.files.prompts, *self.settings

    def run(self, *changes, **options):
        result = self.files.run(*self.arguments(), *changes, **options)
        return result | {"seconds": result["seconds"] / self.files.work.steps}

    def logged(self):
        return self.files.run_logged(*self.arguments(), COLD)

    def varied(self, fixed):
        return self.files.run_varied(fixed["replies"], *self.arguments(), COLD)

    def by_step(self, logged):
        work = self.files.work
        return list(batched(logged["replies"], work.prompts * work.group))


def fastest_sampler(peer, replies, samplers):
    def sample(sampler):
        if sampler == "compiled":  # A few tokens are enough to compile it.
            short = [reply | {"tokens": reply["tokens"][:3]} for reply in replies]
            peer.do("sample", replies=short, sampler=sampler)
        return peer.do("sample", replies=replies, sampler=sampler)

    return fastest(sample, samplers)


def fastest_trainer(peer, replies, micro_batches):
    """The micro-batches are tried eagerly, and the best of them compiled."""
    train = partial(peer.do, "train", steps=[replies])
    eager, trials = fastest(train, ({"micro_batch": n, "compiled": False} for n in micro_batches))
    compiled, (trial,) = fastest(train, [eager | {"compiled": True}])
    is_faster = trial["seconds"] < min(other["seconds"] for other in trials)
    return compiled if is_faster else eager, [*trials, trial]


def against_trl(work, micro_batches, samplers=SAMPLERS, pairs=(REPEATS, 1)):
    """`pairs` says how often both sides run with replies of one length, and then of several."""
    steps = Steps(work)
    fixed = steps.logged()
    first = steps.by_step(fixed)[0]
    few = max(micro_batches)  # The replies in a trial.
    norms = {"our_gradient_norm": fixed["gradient_norms"][0]}

    def row(logged, repeats, *changes):
        replies = steps.by_step(logged)
        trainer, trials = fastest_trainer(peer, replies[0][:few], micro_batches)

        def ours():
            result = steps.run(*changes)
            assert result["gradient_norms"] == logged["gradient_norms"]  # So it is the same work.
            return result

        def theirs():
            result = peer.do("train", steps=replies, **sampler, **trainer)
            if logged is fixed:  # It has trained on our rollouts, and must get our gradient.
                norms["their_gradient_norm"] = result["gradient_norm"]
                assert math.isclose(*norms.values(), rel_tol=GRADIENT_TOLERANCE), norms
            return result

        return compare(ours, theirs, repeats) | {
            "replies_by_length": dict(sorted(Counter(lengths_of(logged["replies"])).items())),
            "their_best": sampler | trainer,
            "their_training_trials": trials,
        }

    with steps.files.peer(peer_python(TRL), "trl_peer.py", adapter=steps.adapter) as peer:
        warm_up = {"micro_batch": min(micro_batches), "compiled": False, "sampler": "dynamic"}
        peer.do("train", steps=[first[:few]], **warm_up)
        # A sampler is compiled for one size of batch.
        compiles = {"sampler": "compiled"} in samplers
        sampler, trials = fastest_sampler(peer, first if compiles else first[:few], samplers)
        rows = {"fixed": row(fixed, pairs[0])}
        if pairs[1]:
            rows["varied"] = row(steps.varied(fixed), pairs[1], VARIED)
        versions = peer.do("versions")["versions"]
    return {
        "peer": "TRL's GRPOTrainer",
        "work": vars(work),
        "threads": THREADS,
        **worst(rows),
        "their_sampling_trials": trials,
        **norms,
        "versions": versions,
    }
