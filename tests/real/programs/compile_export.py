"""A model with each kind of problem that torch.export's draft mode reports."""

import torch


@torch.library.custom_op("shop::no_fake", mutates_args=())
def no_fake(x: torch.Tensor) -> torch.Tensor:
    return x + 1


@torch.library.custom_op("shop::wrong_fake", mutates_args=())
def wrong_fake(x: torch.Tensor) -> torch.Tensor:
    return x.repeat(2)


@wrong_fake.register_fake
def _(x):
    return torch.empty_like(x)


class Model(torch.nn.Module):
    def forward(self, x, count, y):
        n = count.item()
        if n * 2 > 5:  # DATA
            x = x + 1
        if y.shape[0] == 6:  # SHAPE
            y = y * 2
        return no_fake(x), wrong_fake(x), y


shapes = {"x": None, "count": None, "y": {0: torch.export.Dim("rows")}}
torch.export.draft_export(Model(), (torch.ones(3), torch.tensor(4), torch.ones(6)), dynamic_shapes=shapes)
