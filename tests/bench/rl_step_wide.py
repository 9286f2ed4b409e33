"""An RL step of the demo's model, in groups of 32 with 256 image tokens, against TRL."""

from comparison import publish
from local.rl import against_trl
from local.work import Work

if __name__ == "__main__":
    work = Work(
        None, picture_side=96, prompt_tokens=0, new_tokens=16, prompts=12, group=32, steps=3
    )
    publish(against_trl(work, micro_batches=[8, 16, 32, 64]))
