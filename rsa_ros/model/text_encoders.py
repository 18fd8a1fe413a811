"""Frozen text encoders: a sentence transformer, or CLIP's."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn import functional as F

from rsa_ros.errors import InputError
from rsa_ros.hub import read_json, text_encoder_weights
from rsa_ros.model.pretrained import load_pretrained
from rsa_ros.scale.text import tidy, tokenize

_OPEN_CLIP_PARTS = {
    "ln_1": "layer_norm1",
    "ln_2": "layer_norm2",
    "attn.out_proj": "self_attn.out_proj",
    "mlp.c_fc": "mlp.fc1",
    "mlp.c_proj": "mlp.fc2",
}


class TextEncoder(nn.Module):
    """Tokens, padded on the right, to one embedding a sentence."""

    def __init__(self, model: Any, folder: Path, features: int, length: int) -> None:
        super().__init__()
        self.model, self.features = model.requires_grad_(False), features
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.tokenizer.enable_truncation(length)
        self.tokenizer.enable_padding(length=length)
        self.vocabulary: int = self.tokenizer.get_vocab_size()

    def read(self, sentences: Sequence[str]) -> tuple[Tensor, Tensor]:
        """Tokens and their mask, with no more padding than the longest sentence needs."""
        tokens, mask = tokenize(self.tokenizer, [tidy(one) for one in sentences]).values()
        length = int(mask.sum(1).max())
        return torch.from_numpy(tokens[:, :length]), torch.from_numpy(mask[:, :length])

    @torch.no_grad()
    def embed(self, sentences: Sequence[str]) -> Tensor:
        embeddings = torch.empty(len(sentences), self.features)
        for chosen in torch.tensor([len(one) for one in sentences]).argsort().split(64):
            embeddings[chosen] = self(*self.read([sentences[index] for index in chosen]))
        return embeddings


class SentenceEncoder(TextEncoder):
    """The mean of the tokens, at unit length."""

    def words(self, tokens: Tensor) -> Tensor:
        return self.model.get_input_embeddings()(tokens)

    def forward(self, tokens: Tensor, mask: Tensor, learned: Tensor | None = None) -> Tensor:
        """`learned` is batch x count x features, and stands in place of words at the start."""
        words = self.words(tokens)
        if learned is not None:
            words = torch.cat([words[:, :1], learned, words[:, 1:]], dim=1)
            mask = F.pad(mask, (int(learned.shape[1]), 0), value=1.0)
        padding = (mask[:, None, None, :] - 1) * 1e4
        start = self.model.embeddings(inputs_embeds=words)
        hidden = self.model.encoder(start, attention_mask=padding)[0]
        return F.normalize((hidden * mask[..., None]).sum(1), dim=1)


class ClipEncoder(TextEncoder):
    """The projection of the closing token, at its own length, as the paper takes it."""

    def forward(self, tokens: Tensor, mask: Tensor) -> Tensor:
        tower, length = self.model.text_model, int(tokens.shape[1])
        causal = torch.full((length, length), -1e4).triu(1)[None, None]
        hidden = tower.encoder(tower.embeddings(tokens), attention_mask=causal)[0]
        is_last = mask - F.pad(mask[:, 1:], (0, 1))
        closing = (hidden * is_last[..., None]).sum(1)
        return self.model.text_projection(tower.final_layer_norm(closing))


def _from_open_clip(weights: Path) -> Any:
    """CLIP RN50 is published only in this layout; its text tower is the one `transformers` has."""
    from transformers import CLIPTextConfig, CLIPTextModelWithProjection

    described = read_json(weights.with_name("open_clip_config.json"))["model_cfg"]
    text = described["text_cfg"]
    config = CLIPTextConfig(
        vocab_size=text["vocab_size"],
        hidden_size=text["width"],
        intermediate_size=4 * text["width"],
        projection_dim=described["embed_dim"],
        num_hidden_layers=text["layers"],
        num_attention_heads=text["heads"],
        max_position_embeddings=text["context_length"],
        hidden_act="quick_gelu" if described.get("quick_gelu") else "gelu",
    )
    with safe_open(weights, "pt") as file:
        read = file.get_tensor
        state = {
            "embeddings.token_embedding.weight": read("token_embedding.weight"),
            "embeddings.position_embedding.weight": read("positional_embedding"),
        }
        for kind in ("weight", "bias"):
            state[f"final_layer_norm.{kind}"] = read(f"ln_final.{kind}")
            for layer in range(text["layers"]):
                old, new = f"transformer.resblocks.{layer}", f"encoder.layers.{layer}"
                for before, after in _OPEN_CLIP_PARTS.items():
                    state[f"{new}.{after}.{kind}"] = read(f"{old}.{before}.{kind}")
                thirds = read(f"{old}.attn.in_proj_{kind}").chunk(3)
                for name, third in zip("qkv", thirds, strict=True):
                    state[f"{new}.self_attn.{name}_proj.{kind}"] = third
        model = CLIPTextModelWithProjection(config)
        model.set_attn_implementation("eager")
        model.text_model.load_state_dict(state)
        model.text_projection.load_state_dict({"weight": read("text_projection").T})
    return model.eval()


def open_text_encoder(name: str, beside: Path) -> TextEncoder:
    weights = text_encoder_weights(name, beside)
    folder, eager = weights.parent, {"attn_implementation": "eager"}
    if weights.name.startswith("open_clip"):
        model = _from_open_clip(weights)
    elif (kind := read_json(folder / "config.json").get("model_type")) == "clip":
        model = load_pretrained("CLIPModel", folder, **eager)
        del model.vision_model
    elif kind == "bert":
        model = load_pretrained("AutoModel", folder, **eager)
        return SentenceEncoder(model, folder, model.config.hidden_size, 64)
    else:
        raise InputError(f"{name} is a {kind} model; a text encoder must be CLIP or a BERT")
    length = model.text_model.config.max_position_embeddings
    return ClipEncoder(model, folder, model.text_projection.out_features, length)
