"""The text half of a vision-language model."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import nn


class TextTower(nn.Module):
    def __init__(self, model: Any, tokenizer_json: str) -> None:
        from tokenizers import Tokenizer

        super().__init__()
        self.transformer = model.text_model
        self.projection = getattr(model, "text_projection", nn.Identity())  # SigLIP's is inside its transformer
        self._causal = model.config.model_type in ("clip", "xclip")
        self._tokenizer = Tokenizer.from_str(tokenizer_json)

    @torch.no_grad()
    def forward(self, prompts: Sequence[str]) -> torch.Tensor:
        encodings = self._tokenizer.encode_batch(list(prompts))
        ids = torch.tensor([encoding.ids for encoding in encodings])
        if self._causal:  # the padding comes after the token that is read, and is most of the work
            ids = ids[:, : max(sum(encoding.attention_mask) for encoding in encodings)]
        return F.normalize(self.projection(self.transformer(input_ids=ids).pooler_output), dim=1)


def padded_tokenizer(tokenizer_json: str, pad_token: str, length: int) -> str:
    """The tokenizer, made to pad and cut each prompt to `length`, as the models were trained."""
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_str(tokenizer_json)
    tokenizer.enable_padding(length=length, pad_id=tokenizer.token_to_id(pad_token) or 0, pad_token=pad_token)
    tokenizer.enable_truncation(length)
    return tokenizer.to_str()
