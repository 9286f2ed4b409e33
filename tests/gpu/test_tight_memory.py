"""configs/tight_memory.toml on the device, as end_to_end/ runs it on the CPU."""

from test_memory import (  # noqa: F401
    test_three_models_train_in_the_room_for_one_as_they_do_without_a_limit,
    three_models,
)
