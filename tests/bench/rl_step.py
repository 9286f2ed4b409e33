"""An RL step of the demo's model, in groups of 8, against TRL."""

from comparison import publish
from local.rl import against_trl
from local.work import Work

if __name__ == "__main__":
    work = Work(None, picture_side=24, prompt_tokens=0, new_tokens=16, prompts=48, steps=10)
    publish(against_trl(work, micro_batches=[48, 96, 192, 384]))
