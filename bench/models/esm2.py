"""The smallest ESM-2 protein model, with random weights."""

import torch
import transformers


class Model(transformers.EsmModel):
    def __init__(self) -> None:
        super().__init__(
            transformers.EsmConfig(
                vocab_size=33,
                pad_token_id=1,
                hidden_size=320,
                intermediate_size=1280,
                num_hidden_layers=6,
                num_attention_heads=20,
                position_embedding_type="rotary",
            ),
            add_pooling_layer=False,
        )


def get_init_inputs() -> list[int]:
    return []


def get_inputs() -> list[torch.Tensor]:
    return [torch.randint(4, 24, (8, 500))]
