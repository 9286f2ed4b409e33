"""An RL step of the real checkpoint with LoRA, on long replies to a short prompt, against TRL."""

from comparison import publish
from local.rl import against_trl
from local.work import SMOLVLM, Work

if __name__ == "__main__":
    work = Work(SMOLVLM, picture_side=0, prompt_tokens=64, new_tokens=256, end_word=" with")
    publish(against_trl(work, micro_batches=[1, 2, 4]))
