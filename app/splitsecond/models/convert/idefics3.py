"""Idefics3, which SmolVLM is: a Llama that reads the output of a vision tower."""

from dataclasses import dataclass
from typing import Annotated, Any

import gguf
from pydantic import BaseModel, Field, PositiveFloat, PositiveInt

from splitsecond.models.convert.llama import LlamaConfig, UnconvertibleError

MODEL_TYPES = ("idefics3", "smolvlm")
# Every picture is scaled to the longest edge, a small one too. At the makers' four tiles, one
# costs up to 17 passes through the tower; at two, up to 5.
MAX_TILES_ACROSS = 2

# What the engine puts around tiles. It has no way to spell one that is not a single token.
_WRAPPING = ("<fake_token_around_image>", "<global-img>", "ĊĊ", "Ċ")
# transformers leaves out of a nested config what equals its defaults.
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
    """Defaults are those of transformers' `Idefics3VisionConfig`."""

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
        if missing := [token for token in _WRAPPING if token not in tokens]:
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
        writer.add_vision_preproc_image_size(
            min(preprocessing.size.longest_edge, MAX_TILES_ACROSS * tower.image_size)
        )


def parse_language_model(config: dict[str, Any]) -> LlamaConfig:
    shared = {"quantization_config": config.get("quantization_config")}
    return LlamaConfig.parse(_TEXT_DEFAULTS | config["text_config"] | shared)


def is_vision_weight(key: str) -> bool:
    return key.startswith(("model.vision_model.", "model.connector."))


def as_llama_names_it(key: str) -> str:
    return key.replace("model.text_model.", "model.")
