"""llama.cpp's side, through its C functions."""

import contextlib
import ctypes
import functools
import time

import llama_cpp as llama
import numpy as np
from llama_cpp import mtmd_cpp as mtmd
from serving import serve, task

llama._logger.set_verbose(False)
llama.llama_backend_init()


@functools.cache
def model():
    options = llama.llama_model_default_params()
    assert options.use_extra_bufts  # It repacks quantised weights for the processor.
    return llama.llama_model_load_from_file(task.gguf.encode(), options)


class Context(contextlib.AbstractContextManager):
    def __init__(self, tokens, batch, sequences=1, flash_attention=False, unified=True):
        options = llama.llama_context_default_params()
        options.n_ctx, options.n_seq_max = tokens, sequences
        options.n_threads = options.n_threads_batch = task.threads
        options.n_batch = options.n_ubatch = batch
        options.kv_unified = unified  # Or each sample has a copy of the prompt's keys.
        options.flash_attn_type = int(flash_attention)
        self.context = llama.llama_init_from_model(model(), options)
        self.batch = llama.llama_batch_init(batch, 0, 1)

    def __exit__(self, *_):
        llama.llama_batch_free(self.batch)
        llama.llama_free(self.context)

    def decode(self, rows):
        """Each row is a token, its position, its sequence, and whether its logits are wanted."""
        batch = self.batch
        batch.n_tokens = len(rows)
        for i, (token, position, sequence, wanted) in enumerate(rows):
            batch.token[i], batch.pos[i], batch.logits[i] = token, position, wanted
            batch.n_seq_id[i], batch.seq_id[i][0] = 1, sequence
        assert llama.llama_decode(self.context, batch) == 0

    def generate(self, sampler, prompt, lengths):
        """A reply that has its length leaves the batch."""
        draw = functools.partial(llama.llama_sampler_sample, sampler, self.context)
        memory = llama.llama_get_memory(self.context)
        llama.llama_memory_clear(memory, False)
        samples = range(len(lengths))
        self.decode([(token, i, 0, i + 1 == len(prompt)) for i, token in enumerate(prompt)])
        for sample in samples[1:]:
            llama.llama_memory_seq_cp(memory, 0, sample, -1, -1)
        replies = [[draw(-1)] for _ in samples]
        for step in range(1, max(lengths)):
            busy = [i for i in samples if step < lengths[i]]
            self.decode([(replies[i][-1], len(prompt) + step - 1, i, True) for i in busy])
            for row, i in enumerate(busy):
                replies[i].append(draw(row))
        return replies


def sample(lengths, flash_attention, unified):
    lengths.sort(reverse=True)  # A gap among its sequences would split a batch.
    prompt, sampler = task.prompt, llama.llama_sampler_init_dist(0)
    warm_up = [task.warm_up_tokens] * len(lengths)
    tokens = len(lengths) * (len(prompt) + max(lengths + warm_up))
    with Context(tokens, len(prompt), len(lengths), flash_attention, unified) as context:
        context.generate(sampler, prompt, warm_up)
        began = time.perf_counter()
        replies = context.generate(sampler, prompt, lengths)
        seconds = time.perf_counter() - began
    assert [len(reply) for reply in replies] == lengths
    return {"seconds": seconds}


def greedy(length):
    with Context(len(task.prompt) + length, len(task.prompt)) as context:
        (tokens,) = context.generate(llama.llama_sampler_init_greedy(), task.prompt, [length])
    return {"tokens": tokens}


def score(prompt, reply, masked):
    """The log-probability of each token of the reply, among the tokens that are not masked."""
    tokens = prompt + reply[:-1]
    vocabulary = llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(model()))
    with Context(len(tokens), len(tokens)) as context:
        context.decode([(token, i, 0, i + 1 >= len(prompt)) for i, token in enumerate(tokens)])
        table = llama.llama_get_logits(context.context)
        logits = np.ctypeslib.as_array(table, (len(reply), vocabulary)).copy()
    logits[:, masked] = -np.inf
    logits -= logits.max(1, keepdims=True)
    return {"logp": (logits[range(len(reply)), reply] - np.log(np.exp(logits).sum(1))).tolist()}


@functools.cache
def projector(flash_attention):
    options = mtmd.mtmd_context_params_default()
    options.n_threads, options.flash_attn_type = task.threads, int(flash_attention)
    options.use_gpu = False
    return mtmd.mtmd_init_from_file(task.projector.encode(), model(), options)


def first_token(picture, flash_attention):
    """`task.text` is the templated prompt, with llama.cpp's marker for the picture."""
    tower, batch, text = projector(flash_attention), 1024, task.text.encode()
    with Context(batch, batch, flash_attention=flash_attention) as context:
        began = time.perf_counter()
        bitmap = mtmd.mtmd_helper_bitmap_init_from_file(tower, picture.encode(), False)
        chunks, bitmaps = mtmd.mtmd_input_chunks_init(), (ctypes.c_void_p * 1)(bitmap)
        prompt = mtmd.mtmd_input_text(text, len(text), False, True)
        assert mtmd.mtmd_tokenize(tower, chunks, ctypes.byref(prompt), bitmaps, 1) == 0
        end = ctypes.byref(llama.llama_pos())
        assert not mtmd.mtmd_helper_eval_chunks(
            tower, context.context, chunks, 0, 0, batch, True, end
        )
        llama.llama_sampler_sample(llama.llama_sampler_init_greedy(), context.context, -1)
        seconds = time.perf_counter() - began
    return {"seconds": seconds, "tokens": mtmd.mtmd_helper_get_n_tokens(chunks)}


def quantise(kind, to):
    options = llama.llama_model_quantize_default_params()
    options.ftype = getattr(llama, f"LLAMA_FTYPE_MOSTLY_{kind}")
    assert llama.llama_model_quantize(task.gguf.encode(), to.encode(), ctypes.byref(options)) == 0
    return {}


def system():
    return {"features": llama.llama_print_system_info().decode()}


serve(sample, greedy, score, first_token, quantise, system)
