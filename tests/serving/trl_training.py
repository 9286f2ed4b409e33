"""Two steps of TRL's GRPOTrainer on judge.toml: trl_training.py MODEL. Writes steps.json."""

import json
import sys
from pathlib import Path

import datasets
import peft
import redraft
import trl

ROWS = [{"prompt": [{"role": "user", "content": f"Name a {it}."}], "answer": it} for it in "ab"]
steps = []


class Watched(trl.GRPOTrainer):
    def _calculate_rewards(self, inputs, prompts, completions, *rest):
        rewards = super()._calculate_rewards(inputs, prompts, completions, *rest)
        rows = [
            {
                "prompt": asked[0]["content"],
                "completion": said[0]["content"],
                "answer": row["answer"],
            }
            for row, asked, said in zip(inputs, prompts, completions, strict=True)
        ]
        steps.append({"rows": rows, "rewards": rewards[:, 0].tolist()})
        return rewards


trainer = Watched(
    sys.argv[1],
    reward_funcs=redraft.open("judge.toml").reward("score"),
    args=trl.GRPOConfig(
        "trl",
        use_cpu=True,
        bf16=False,
        max_steps=len(ROWS),
        num_generations=4,
        per_device_train_batch_size=4,
        max_completion_length=8,
        logging_steps=1,
        save_strategy="no",
        report_to="none",
    ),
    train_dataset=datasets.Dataset.from_list(ROWS),
    peft_config=peft.LoraConfig(),
)
trainer.train()
for step, log in zip(steps, trainer.state.log_history, strict=False):
    step["gradient_norm"] = log["grad_norm"]
Path("steps.json").write_text(json.dumps(steps))
