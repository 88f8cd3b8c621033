"""4B-AdditionNet (Shahzad et al.): AlexNet with four parallel branches added after its first pooling."""

import torch
from torch import nn


class Addition(nn.Module):
    """Four branches of 96 channels, summed: [BN], [1x1], [1x1, 3x3] and [1x1, 3x3, 5x5]."""

    def __init__(self) -> None:
        super().__init__()
        chains = [nn.Sequential(*(_triple(size) for size in sizes)) for sizes in ((1,), (1, 3), (1, 3, 5))]
        self.branches = nn.ModuleList([nn.BatchNorm2d(96), *chains])

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        first, *others = (branch(x) for branch in self.branches)
        return sum(others, first)


class ResponseNorm(nn.Module):
    """torch's LocalResponseNorm(5), as a 1x1 convolution: its 3-D pooling is slow on every runtime."""

    band: torch.Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        near = (torch.arange(channels)[:, None] - torch.arange(channels)).abs() <= 2
        self.register_buffer("band", near.float()[..., None, None], persistent=False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        scaled = x * (1e-4 / 5) ** 0.5  # scaled before squaring, so that half precision does not overflow
        return x * (1 + nn.functional.conv2d(scaled * scaled, self.band)) ** -0.75


class AdditionNet(nn.Module):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.features = nn.Sequential(
            *(nn.Conv2d(3, 96, 11, stride=4), nn.ReLU(), ResponseNorm(96), nn.MaxPool2d(3, 2)),
            Addition(),
            *(nn.Conv2d(96, 256, 5, padding=2, groups=2), nn.ReLU(), ResponseNorm(256), nn.MaxPool2d(3, 2)),
            *(nn.Conv2d(256, 384, 3, padding=1), nn.ReLU()),
            *(nn.Conv2d(384, 384, 3, padding=1, groups=2), nn.ReLU()),
            *(nn.Conv2d(384, 256, 3, padding=1, groups=2), nn.ReLU(), nn.MaxPool2d(3, 2)),
        )
        self.classifier = nn.Sequential(
            *(nn.Flatten(), nn.Linear(9216, 4096), nn.ReLU(), nn.Dropout(0.5)),
            *(nn.Linear(4096, 4096), nn.ReLU(), nn.Dropout(0.5)),
            nn.Linear(4096, classes),
        )
        for layer in self.modules():  # He's start: torch's own fades through eight layers with no batch norm
            if isinstance(layer, nn.Conv2d) and layer.bias is not None:
                nn.init.kaiming_uniform_(layer.weight)
                nn.init.zeros_(layer.bias)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.classifier(self.features(x))


def _triple(size: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(96, 96, size, padding=size // 2, bias=False), nn.BatchNorm2d(96), nn.ReLU())
