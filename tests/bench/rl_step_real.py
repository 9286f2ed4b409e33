"""An RL step of the real checkpoint with LoRA, on a long prompt with a picture, against TRL."""

from comparison import publish
from local.rl import REAL_STEP, against_trl
from local.work import SAMPLERS

if __name__ == "__main__":
    # A step takes TRL minutes. Replies are a seventeenth of its tokens, so neither their lengths
    # nor a compiled sampler could save it much.
    publish(against_trl(REAL_STEP, micro_batches=[1, 2, 4], samplers=SAMPLERS[:2], pairs=(1, 0)))
