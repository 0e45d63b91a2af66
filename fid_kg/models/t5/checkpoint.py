"""A T5 checkpoint read for inference, without transformers, which takes seconds to import.

The result has stock T5's tree of modules, and of their behaviour only what `FusionT5` uses.
"""

import json
import math
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch
from safetensors.torch import load_file
from tokenizers import Tokenizer, pre_tokenizers
from torch import Tensor, nn

FILES = ("config.json", "model.safetensors", "tokenizer.json")
_DEFAULTS = {
    "feed_forward_proj": "relu",
    "relative_attention_max_distance": 128,
    "layer_norm_epsilon": 1e-6,
    "dropout_rate": 0.1,
    "eos_token_id": 1,
    "decoder_start_token_id": 0,
}


def read_t5(folder: Path) -> tuple[Any, Tokenizer] | None:
    """The model and its tokenizer. None for anything unusual, which is left to transformers."""
    try:
        settings = _DEFAULTS | json.loads((folder / "config.json").read_bytes())
        if settings["model_type"] != "t5" or settings["feed_forward_proj"] not in ("relu", "gated-gelu"):
            return None
        settings.setdefault("scale_decoder_outputs", settings.get("tie_word_embeddings") is not False)
        stock = _StockT5(SimpleNamespace(**settings), load_file(folder / "model.safetensors"))
    except (KeyError, AttributeError, ValueError):
        return None
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    # As transformers does, whatever the file says.
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.WhitespaceSplit(), pre_tokenizers.Metaspace()]
    )
    return stock, tokenizer


class _Attention(nn.Module):
    relative_attention_bias: nn.Embedding

    def __init__(self, config: SimpleNamespace, *, is_causal: bool) -> None:
        super().__init__()
        self.n_heads, self.key_value_proj_dim = config.num_heads, config.d_kv
        self._max_distance, self._is_causal = config.relative_attention_max_distance, is_causal

    def compute_bias(self, queries: int, keys: int, past_seen_tokens: int = 0) -> Tensor:
        """[1, heads, queries, keys]. Near positions have a bucket each; far ones share ever wider ones."""
        table = self.relative_attention_bias.weight
        ahead = torch.arange(keys)[None] - torch.arange(queries)[:, None] - past_seen_tokens
        buckets = len(table) if self._is_causal else len(table) // 2
        distance, near = (-ahead).clamp(min=0) if self._is_causal else ahead.abs(), buckets // 2
        far = torch.log(distance.float() / near) / math.log(self._max_distance / near) * (buckets - near)
        bucket = torch.where(distance < near, distance, (near + far.long()).clamp(max=buckets - 1))
        if not self._is_causal:
            bucket += buckets * (ahead > 0)
        return table[bucket.to(table.device)].permute(2, 0, 1)[None]


class _StockT5:
    def __init__(self, config: SimpleNamespace, weights: dict[str, Tensor]) -> None:
        self.config, self._weights = config, weights
        self.shared = self._embedding("shared")
        self.lm_head = self._linear("lm_head" if "lm_head.weight" in weights else "shared")
        self.encoder = self._stack("encoder", config.num_layers, ["SelfAttention"])
        layers = getattr(config, "num_decoder_layers", None) or config.num_layers
        self.decoder = self._stack("decoder", layers, ["SelfAttention", "EncDecAttention"])

    def _stack(self, name: str, layers: int, attentions: list[str]) -> SimpleNamespace:
        blocks = []
        for number in range(layers):
            parts = nn.ModuleList()
            for position, kind in enumerate([*attentions, "DenseReluDense"]):
                path = f"{name}.block.{number}.layer.{position}"
                inner = self._attention if kind in attentions else self._feed_forward
                part = {kind: inner(f"{path}.{kind}"), "layer_norm": self._norm(f"{path}.layer_norm")}
                parts.append(nn.ModuleDict(part))
            blocks.append(SimpleNamespace(layer=parts))
        return SimpleNamespace(block=blocks, final_layer_norm=self._norm(f"{name}.final_layer_norm"))

    def _attention(self, name: str) -> nn.Module:
        attention = _Attention(self.config, is_causal=name.startswith("decoder"))
        for part in "qkvo":
            attention.add_module(part, self._linear(f"{name}.{part}"))
        if ".block.0.layer.0." in name:
            attention.relative_attention_bias = self._embedding(f"{name}.relative_attention_bias")
        return attention

    def _feed_forward(self, name: str) -> nn.Module:
        is_gated = self.config.feed_forward_proj == "gated-gelu"
        names = ("wi_0", "wi_1", "wo") if is_gated else ("wi", "wo")
        parts = {part: self._linear(f"{name}.{part}") for part in names}
        return nn.ModuleDict({**parts, "act": nn.GELU("tanh") if is_gated else nn.ReLU()})

    def _parameter(self, name: str) -> nn.Parameter:
        return nn.Parameter(self._weights[f"{name}.weight"].float(), requires_grad=False)

    def _embedding(self, name: str) -> nn.Embedding:
        return nn.Embedding.from_pretrained(self._parameter(name))

    def _linear(self, name: str) -> nn.Linear:
        linear = nn.Linear(1, 1, bias=False, device="meta")
        linear.weight = self._parameter(name)
        return linear

    def _norm(self, name: str) -> nn.Module:
        norm: Any = nn.Module()
        norm.weight, norm.variance_epsilon = self._parameter(name), self.config.layer_norm_epsilon
        return norm
