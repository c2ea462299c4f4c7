"""Runs the usual operators of vision and language models, and prints a digest of the results."""

import torch
from torch import nn
from torch.nn import functional

torch.manual_seed(0)
vision = nn.Sequential(
    nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(inplace=True), nn.MaxPool2d(2), nn.ReLU()
)
language = nn.Sequential(
    nn.Embedding(9, 8), nn.LayerNorm(8), nn.Linear(8, 8), nn.GELU(), nn.Linear(8, 8), nn.SiLU()
)
with torch.inference_mode():
    for _ in range(7):
        image = vision.eval()(torch.ones(1, 3, 8, 8))
        x = language(torch.arange(8).reshape(2, 4))
        scores = (x @ x.transpose(1, 2)).softmax(-1)
        attended = functional.scaled_dot_product_attention(x, x, x)
        results = [image, torch.bmm(scores, x), attended, torch.addmm(x[0, 0], x[0], torch.eye(8))]
        print(torch.cat([result.flatten() for result in results]).double().sum().item())
