"""The GPU's two benchmarks at small sizes: one on the fake GPU, and the other's code on the CPU."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

import gpu_counts
import gpu_rl_step
import pytest
from gpu import omniverifier


def test_a_small_batch_meets_every_goal_on_the_fake_gpu():
    result = gpu_counts.count(12, rows=48, later_steps=1, vocabulary=1024, mean_reply=8, words=20)
    assert result["ratio"] >= 1, result["rows"]

    # The counts miss nothing: no correct sampler or trainer could do much less.
    measures = {name: row["measure"] for name, row in result["rows"].items()}
    assert measures["synchronisations_in_a_step"] == 1
    assert measures["bytes_to_host_for_a_row"] >= 4
    assert measures["decoding_attention"] > 0.95
    assert measures["training_passes_over_a_prompt"] > 0.95
    assert result["steps"][0]["driver_allocations"] > 0


def test_both_sides_of_the_rl_step_do_the_same_work(tmp_path):
    checkpoint = omniverifier.write_narrow_checkpoint(tmp_path, 1024, mean_reply=8)
    files = omniverifier.make_files(checkpoint, 2, 1, picture_side=56, words=10, new_tokens=4)
    sides = {
        "ours": gpu_rl_step.ours(files, "cpu"),
        "theirs": gpu_rl_step.theirs(files, "cpu", trl_python=None, prompts=2, micro_batches=[8]),
    }
    result = gpu_rl_step.compared(sides, gpu_rl_step.operations_per_second("cpu", 64))
    ours, theirs = result["ours"], result["theirs"]
    assert result["ratio"] == pytest.approx(theirs["seconds"] / ours["seconds"])
    shares = ours["share_of_arithmetic"] / theirs["share_of_arithmetic"]
    assert shares == pytest.approx(result["ratio"])
