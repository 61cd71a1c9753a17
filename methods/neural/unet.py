"""The convolutional network behind `facade_net` and the decoder of `dino`."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import nn


def convolution(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)
    )


class Lines(nn.Module):
    """Tells each cell about its row and its column, since windows repeat along both."""

    def __init__(self, width: int, reach: int = 9) -> None:
        super().__init__()
        self.row = nn.Conv2d(width, width // 4, (1, reach), padding="same", bias=False)
        self.column = nn.Conv2d(width, width // 4, (reach, 1), padding="same", bias=False)
        self.mix = nn.Sequential(nn.BatchNorm2d(width // 4 * 2), nn.ReLU(), convolution(width // 4 * 2, width, 1))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return features + self.mix(torch.cat([self.row(features), self.column(features)], 1))


class UNet(nn.Module):
    """On (batch, height, width, channels) of any size. Each width is a level, half as fine as the last."""

    def __init__(self, inputs: int, widths: Sequence[int]) -> None:
        super().__init__()
        self.down = nn.ModuleList([convolution(inputs, widths[0])])
        for level, (fine, coarse) in enumerate(pairwise(widths)):
            lines = [Lines(coarse)] if level else []
            self.down.append(nn.Sequential(convolution(fine, coarse, stride=2), convolution(coarse, coarse), *lines))
        self.narrow = nn.ModuleList(nn.Conv2d(coarse, fine, 1) for fine, coarse in pairwise(widths))
        self.up = nn.ModuleList(convolution(fine, fine) for fine in widths[:-1])
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, raster: torch.Tensor, joining: dict[int, torch.Tensor] | None = None) -> torch.Tensor:
        """`joining` holds further features, to be added at those levels."""
        features, skips = raster.permute(0, 3, 1, 2), []
        for level, down in enumerate(self.down):
            features = down(features)
            if joining and level in joining:
                features = features + joining[level].permute(0, 3, 1, 2)
            skips.append(features)
        for skip, narrow, up in list(zip(skips, self.narrow, self.up, strict=False))[::-1]:
            doubled = nn.functional.interpolate(narrow(features), scale_factor=2)
            features = skip + up(skip + doubled[..., : skip.shape[2], : skip.shape[3]])
        return features.permute(0, 2, 3, 1)


class PointHead(nn.Module):
    """Scores a point from its cell's features and its own values."""

    def __init__(self, shared: int, own: int, class_count: int, width: int = 48, layers: int = 0) -> None:
        super().__init__()
        self.shared, self.own = nn.Linear(shared, width), nn.Linear(own, width, bias=False)
        self.hidden = nn.ModuleList(nn.Linear(width, width) for _ in range(layers))
        self.classifier = nn.Linear(width, class_count)

    def forward(self, shared: torch.Tensor, own: torch.Tensor) -> torch.Tensor:
        features = (self.shared(shared) + self.own(own)).relu_()
        for layer in self.hidden:
            features = features + layer(features).relu_()
        return self.classifier(features)


def at_cells(features: torch.Tensor, cells: torch.Tensor) -> torch.Tensor:
    """The rows of (batch, height, width, channels) at flat positions."""
    return features.flatten(0, 2).index_select(0, cells)
