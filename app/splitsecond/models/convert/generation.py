"""generation_config.json: how a model's makers say to sample it, and which tokens end a turn."""

import gguf
from pydantic import BaseModel, Field, NonNegativeInt


class GenerationConfig(BaseModel):
    temperature: float | None = None
    top_k: int | None = Field(default=None, ge=-1, lt=2**31)
    top_p: float | None = None
    min_p: float | None = None
    repetition_penalty: float | None = None
    eos_token_id: list[NonNegativeInt] | NonNegativeInt | None = None

    def add_to(self, writer: gguf.GGUFWriter, tokenizer_eos: int | None) -> None:
        for value, add in [
            (self.temperature, writer.add_sampling_temp),
            (self.top_p, writer.add_sampling_top_p),
            (self.min_p, writer.add_sampling_min_p),
            (self.repetition_penalty, writer.add_sampling_penalty_repeat),
        ]:
            if value is not None:
                add(value)
        if self.top_k is not None:
            writer.add_sampling_top_k(self.top_k)

        # A GGUF has room for two tokens that end a turn, beside the tokenizer's own.
        ends = [self.eos_token_id] if isinstance(self.eos_token_id, int) else self.eos_token_id
        others = [end for end in ends or [] if end != tokenizer_eos]
        for add_end, end in zip(
            [writer.add_eot_token_id, writer.add_eom_token_id], others, strict=False
        ):
            add_end(end)
