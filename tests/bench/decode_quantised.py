"""Decoding in int8 and int4, against llama.cpp's Q8_0 and Q4_0."""

from comparison import fastest, publish, worst
from local import llama
from local.decoding import WORK, Decoding, described


def against_llama(decoding, kind):
    def changes(dtype):
        return f"models.vlm.quantize={kind}", f"models.vlm.dtype={dtype}"

    def run(dtype):
        return decoding.run(WORK.group, *changes(dtype))

    best, trials = fastest(run, [{"dtype": "fp32"}, {"dtype": "bf16"}])
    return decoding.against_llama(kind, *changes(**best)) | {"our_best": best, "our_trials": trials}


if __name__ == "__main__":
    decoding = Decoding()
    rows = {kind: against_llama(decoding, kind) for kind in llama.QUANTISED}
    publish(described(llama.NAME, worst(rows)))
