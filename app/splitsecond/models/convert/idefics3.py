"""Idefics3, the architecture of SmolVLM: a Llama that takes the output of a vision tower."""

from dataclasses import dataclass
from typing import Annotated, Any

import gguf
from pydantic import BaseModel, Field, PositiveFloat, PositiveInt

from splitsecond.models.convert.llama import LlamaConfig, UnconvertibleError

MODEL_TYPES = ("idefics3", "smolvlm")
# Every image is scaled to the longest edge, even a small one. At the default of four tiles across,
# an image costs up to 17 passes through the tower. At two, it costs up to 5.
MAX_TILES_ACROSS = 2

# llama.cpp puts these around tiles, and each must be a single token.
_TILE_MARKERS = ("<fake_token_around_image>", "<global-img>", "ĊĊ", "Ċ")
# The transformers library omits the values of a nested config that equal its defaults.
_TEXT_DEFAULTS = {
    "model_type": "llama",
    "vocab_size": 32_000,
    "hidden_size": 4096,
    "intermediate_size": 11_008,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
}

_Colour = Annotated[list[float], Field(min_length=3, max_length=3)]


class Tower(BaseModel):
    """The vision tower's config, with the defaults of transformers' `Idefics3VisionConfig`."""

    hidden_size: PositiveInt = 1152
    intermediate_size: PositiveInt = 3072
    num_hidden_layers: PositiveInt = 12
    num_attention_heads: PositiveInt = 16
    image_size: PositiveInt = 224
    patch_size: PositiveInt = 32
    layer_norm_eps: PositiveFloat = 1e-6
    hidden_act: str = "gelu_pytorch_tanh"


class Idefics3Config(BaseModel):
    text_config: dict[str, Any]
    vision_config: Tower
    scale_factor: PositiveInt = 2


class Edge(BaseModel):
    longest_edge: PositiveInt


class Preprocessing(BaseModel):
    """The keys of preprocessor_config.json that we use."""

    image_mean: _Colour
    image_std: _Colour
    size: Edge
    max_image_size: Edge


@dataclass(frozen=True)
class Vision:
    config: Idefics3Config
    preprocessing: Preprocessing

    def check(self, tokens: list[str]) -> None:
        tower = self.config.vision_config
        if tower.hidden_act != "gelu_pytorch_tanh":
            raise UnconvertibleError(f"its vision tower's activation is {tower.hidden_act}")
        if self.preprocessing.max_image_size.longest_edge != tower.image_size:
            raise UnconvertibleError("its tiles are of another size than its vision tower takes")
        if missing := [token for token in _TILE_MARKERS if token not in tokens]:
            raise UnconvertibleError(f"the engine marks tiles with {missing[0]}, a token it lacks")

    def add_to(self, writer: gguf.GGUFWriter, text_width: int) -> None:
        tower, preprocessing = self.config.vision_config, self.preprocessing
        writer.add_type(gguf.GGUFType.MMPROJ)
        writer.add_clip_has_vision_encoder(True)
        writer.add_clip_projector_type(gguf.VisionProjectorType.IDEFICS3)
        writer.add_vision_embedding_length(tower.hidden_size)
        writer.add_vision_feed_forward_length(tower.intermediate_size)
        writer.add_vision_block_count(tower.num_hidden_layers)
        writer.add_vision_head_count(tower.num_attention_heads)
        writer.add_vision_attention_layernorm_eps(tower.layer_norm_eps)
        writer.add_vision_use_gelu(True)
        writer.add_vision_image_size(tower.image_size)
        writer.add_vision_patch_size(tower.patch_size)
        writer.add_vision_projector_scale_factor(self.config.scale_factor)
        writer.add_vision_projection_dim(text_width)
        writer.add_vision_image_mean(preprocessing.image_mean)
        writer.add_vision_image_std(preprocessing.image_std)
        max_edge = MAX_TILES_ACROSS * tower.image_size
        writer.add_vision_preproc_image_size(min(preprocessing.size.longest_edge, max_edge))


def parse_language_model(config: dict[str, Any]) -> LlamaConfig:
    shared = {"quantization_config": config.get("quantization_config")}
    return LlamaConfig.parse(_TEXT_DEFAULTS | config["text_config"] | shared)


def is_vision_weight(key: str) -> bool:
    return key.startswith(("model.vision_model.", "model.connector."))


def llama_key(key: str) -> str:
    return key.replace("model.text_model.", "model.")
