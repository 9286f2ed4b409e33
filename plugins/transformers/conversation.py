"""Messages to a model's inputs, and tokens to text, by the checkpoint's own chat template."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

import jinja2
import redraft
import torch
from PIL.Image import Image

# The inputs that have one entry for each token. The others describe pictures.
BY_TOKEN = {
    "input_ids",
    "attention_mask",
    "token_type_ids",
    "mm_token_type_ids",
    "cross_attention_mask",
}

# Stands for a special token's spelling in a message, until the processor has done its work.
LITERAL = "<|redraft_literal|>"

THOUGHT = "<think>"
EMPTY_THOUGHT = "\n</think>\n\n"


@dataclass(frozen=True)
class Prompt:
    inputs: dict[str, torch.Tensor]
    """A batch of one."""

    def __len__(self) -> int:
        return self.inputs["input_ids"].shape[1]

    def followed_by(self, tokens: list[int]) -> dict[str, torch.Tensor]:
        inputs = dict(self.inputs)
        for name in BY_TOKEN & inputs.keys():
            # A prompt ends in text, so more text has the type and the masks of its last token.
            more = inputs[name][:, -1:].repeat_interleave(len(tokens), 1)
            if name == "input_ids":
                more = more.new_tensor([tokens])
            inputs[name] = torch.cat([inputs[name], more], 1)
        return inputs


class Format:
    def __init__(self, processor: Any, variables: dict[str, Any], vocabulary: int) -> None:
        """`processor` is a text model's tokenizer. `vocabulary` counts the model's logits."""
        if not processor.chat_template:
            raise redraft.BadInput(
                "it has no chat template; choose the model's instruction-tuned version",
                option="checkpoint",
            )
        self._processor = processor
        self._variables = variables
        self._reads_pictures = hasattr(processor, "image_processor")
        self._tokenizer = getattr(processor, "tokenizer", processor)
        known = list(self._tokenizer.get_vocab().values())

        self._tokenizer.add_tokens([LITERAL], special_tokens=True)
        added = self._tokenizer.added_tokens_decoder
        specials = {token: entry.content for token, entry in added.items() if entry.special}
        longest_first = sorted(specials.values(), key=len, reverse=True)
        self._special = re.compile("|".join(map(re.escape, longest_first)))
        self._learn_replies(specials)

        self.allowed = torch.zeros(vocabulary, dtype=torch.bool)
        self.allowed[[token for token in known if token < vocabulary]] = True
        self.allowed[[token for token in specials if token < vocabulary]] = False
        self.allowed[self.end_token] = True

    def prompt(self, messages: list[Any]) -> Prompt:
        if not messages:
            raise redraft.BadInput("there are no messages")
        literals: list[str] = []
        turns = [self._turn(message, literals) for message in messages]
        try:
            inputs = self._apply(
                turns,
                add_generation_prompt=True,
                tokenize=True,
                return_dict=True,
                return_tensors="pt",
            )
        except (ValueError, jinja2.TemplateError) as error:
            raise redraft.BadInput(f"the model cannot take these messages: {error}") from error
        return Prompt(self._spell_out(dict(inputs), literals))

    def encode_reply(self, content: list[Any]) -> list[int]:
        if not all(isinstance(part, str) for part in content):
            raise redraft.BadInput("this model writes only text, and the target holds an image")
        text = self._reply_prefix + "".join(content)
        if self._opens_thought and text.startswith(THOUGHT):
            text = text.removeprefix(THOUGHT).lstrip("\n")
        elif self._opens_thought:
            text = EMPTY_THOUGHT + text
        return [*self._encode_text(text), self.end_token]

    def decode_reply(self, tokens: list[int]) -> str:
        text = self._decode(tokens)
        if self._opens_thought:
            return f"{THOUGHT}\n{text}"
        return text.removeprefix(self._reply_prefix)

    def spelling(self, token: int) -> str:
        """As within a text: SentencePiece drops the space before a first token."""
        before = self._encode_text("a")
        return self._decode([*before, token]).removeprefix(self._decode(before))

    def _learn_replies(self, specials: dict[int, str]) -> None:
        """Reads from the template what comes before and after the words of a reply."""
        answer = "Reply0"
        turns = [
            self._turn({"role": "user", "content": ["Question"]}, []),
            self._turn({"role": "assistant", "content": [answer]}, []),
        ]
        prompt = self._apply(turns[:1], add_generation_prompt=True, tokenize=False)
        before, _, after = self._apply(turns, tokenize=False).partition(answer)
        gap = before.removeprefix(prompt)
        self._reply_prefix: str = gap if gap.isspace() else ""
        self._opens_thought: bool = prompt.rstrip().endswith(THOUGHT)
        closing = self._tokenizer.encode(after, add_special_tokens=False)
        ends = [token for token in [*closing, self._tokenizer.eos_token_id] if token in specials]
        if not ends:
            raise redraft.BadInput("no token ends its replies", option="checkpoint")
        self.end_token: int = ends[0]

    def _apply(self, turns: list[dict[str, Any]], **how: Any) -> Any:
        return self._processor.apply_chat_template(turns, **how, **self._variables)

    def _turn(self, message: Any, literals: list[str]) -> dict[str, Any]:
        """Moves the spellings of special tokens to `literals`."""
        fields = message if isinstance(message, dict) else {}
        role, content = fields.get("role"), fields.get("content")
        if role not in ("system", "user", "assistant") or not isinstance(content, list):
            raise redraft.BadInput(
                "a message needs a role (system, user or assistant) and a list as its content"
            )
        parts: list[dict[str, Any]] = []
        for part in content:
            if isinstance(part, str) and parts and parts[-1]["type"] == "text":
                parts[-1]["text"] += part  # A spelling may span two parts.
            elif isinstance(part, str):
                parts.append({"type": "text", "text": part})
            elif not isinstance(part, Image):
                raise redraft.BadInput("a message's content may hold only texts and images")
            elif self._reads_pictures:
                parts.append({"type": "image", "image": part})
            else:
                raise redraft.BadInput("this model reads only text, and a message holds an image")
        for text in (part for part in parts if part["type"] == "text"):
            literals += self._special.findall(text["text"])
            text["text"] = self._special.sub(LITERAL, text["text"])
        if self._reads_pictures:
            return {"role": role, "content": parts}
        return {"role": role, "content": "".join(part["text"] for part in parts)}

    def _spell_out(
        self, inputs: dict[str, torch.Tensor], literals: list[str]
    ) -> dict[str, torch.Tensor]:
        """Puts each literal's plain tokens in the place of its stand-in."""
        stand_in = self._tokenizer.convert_tokens_to_ids(LITERAL)
        tokens = inputs["input_ids"][0].tolist()
        if tokens.count(stand_in) != len(literals):
            raise redraft.BadInput("the chat template drops or repeats a special token's spelling")
        spelt = map(self._encode_text, literals)
        pieces = [next(spelt) if token == stand_in else [token] for token in tokens]
        lengths = torch.tensor([len(piece) for piece in pieces])
        for name in BY_TOKEN & inputs.keys():
            inputs[name] = inputs[name].repeat_interleave(lengths, 1)
        inputs["input_ids"] = torch.tensor([[token for piece in pieces for token in piece]])
        return inputs

    def _encode_text(self, text: str) -> list[int]:
        encoded = self._tokenizer(text, add_special_tokens=False, split_special_tokens=True)
        return list(encoded["input_ids"])

    def _decode(self, tokens: list[int]) -> str:
        text: str = self._tokenizer.decode(
            tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False
        )
        return text
