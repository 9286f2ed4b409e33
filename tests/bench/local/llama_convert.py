"""Runs llama.cpp's converter, also on the checkpoint of shapes.py. The arguments are its own."""

import runpy
import shutil

converter = runpy.run_path(shutil.which("convert_hf_to_gguf.py"), run_name="converter")
base = converter["ModelBase"]
index_tensors, load_hparams = base.index_tensors, base.load_hparams


def under_published_names(self, *arguments, **options):
    tensors = index_tensors(self, *arguments, **options)
    return {
        name.replace("model.visual.", "visual.").replace("model.language_model.", "model."): tensor
        for name, tensor in tensors.items()
    }


def with_architecture(*arguments, **options):
    config = load_hparams(*arguments, **options)
    if config["model_type"] == "qwen2_5_vl":
        config["architectures"] = ["Qwen2_5_VLForConditionalGeneration"]
    return config


base.index_tensors, base.load_hparams = under_published_names, staticmethod(with_architecture)
# It knows a tokenizer by its vocabulary, and ours is made up.
converter["Qwen2VLModel"].get_vocab_base_pre = lambda self, tokenizer: "qwen2"
converter["main"]()
