"""torch.compile for the peers that run on transformers."""

import functools

import transformers
from torch._dynamo.utils import counters


def sampler_options(sampler, longest_context):
    """For `generate`, whose own way to compile needs the static cache."""
    options = {
        "cache_implementation": "dynamic" if sampler == "dynamic" else "static",
        "max_cache_len": None if sampler == "dynamic" else longest_context,
        "disable_compile": sampler != "compiled",
        "compile_config": None,
    }
    if sampler == "compiled":
        options["compile_config"] = transformers.CompileConfig(mode="default")
        options["compile_config"]._compile_all_devices = True  # Or it leaves a CPU out.
    return options


def after_compiling(function):
    """Repeats a call in which anything was compiled, so that compiling is never timed."""

    @functools.wraps(function)
    def repeated(**arguments):
        while True:
            graphs = counters["stats"]["unique_graphs"]
            result = function(**arguments)
            if counters["stats"]["unique_graphs"] == graphs:
                asked = arguments.get("compiled") or arguments.get("sampler") == "compiled"
                assert graphs or not asked, "nothing was compiled"
                return result

    return repeated
