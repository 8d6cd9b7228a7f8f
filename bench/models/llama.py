"""Four layers of a small Llama, with random weights."""

import torch
import transformers


class Model(transformers.LlamaModel):
    def __init__(self) -> None:
        super().__init__(
            transformers.LlamaConfig(
                vocab_size=8192,
                hidden_size=576,
                intermediate_size=1536,
                num_hidden_layers=4,
                num_attention_heads=9,
                num_key_value_heads=3,
                use_cache=False,
            )
        )


def get_init_inputs() -> list[int]:
    return []


def get_inputs() -> list[torch.Tensor]:
    return [torch.randint(8192, (4, 1024))]
