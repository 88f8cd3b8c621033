"""SC-MP-Mixer and its ablations: parallel ConvMixers, then parallel Swin transformers."""

import torch
from torch import nn
from torchvision.models.swin_transformer import SwinTransformerBlock

FILTERS, TOKEN_WIDTH, WINDOW = 128, 256, 7


class ConvMixer(nn.Module):
    """Four mixing layers on patches of one size, upsampled to half the input's side."""

    def __init__(self, patch: int) -> None:
        super().__init__()
        self.embed = _activated(nn.Conv2d(3, FILTERS, patch, stride=patch))
        self.spatial = nn.ModuleList(
            _activated(nn.Conv2d(FILTERS, FILTERS, 3, padding=1, groups=FILTERS)) for _ in range(4)
        )
        self.channel = nn.ModuleList(_activated(nn.Conv2d(FILTERS, FILTERS, 1)) for _ in range(4))
        self.upsample = nn.Upsample(scale_factor=patch // 2) if patch > 2 else nn.Identity()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        x = self.embed(x)
        for spatial, channel in zip(self.spatial, self.channel, strict=True):
            x = channel(x + spatial(x))
        return self.upsample(x)


class SwinPath(nn.Module):
    """Cut a feature map into tokens 256 wide and pass them through a plain and a shifted Swin block."""

    def __init__(self, channels: int, patch: int) -> None:
        super().__init__()
        self.tokens = nn.Sequential(nn.Conv2d(channels, TOKEN_WIDTH // patch**2, 1), nn.PixelUnshuffle(patch))
        self.blocks = nn.Sequential(
            *(SwinTransformerBlock(TOKEN_WIDTH, 8, [WINDOW] * 2, [shift] * 2, 1.0) for shift in (0, WINDOW // 2))
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.blocks(self.tokens(x).permute(0, 2, 3, 1)).flatten(1, 2)


class Mixer(nn.Module):
    def __init__(self, classes: int, mixer_patches: tuple[int, ...], swin_patches: tuple[int, ...]) -> None:
        super().__init__()
        self.mixers = nn.ModuleList(ConvMixer(patch) for patch in mixer_patches)
        self.swins = nn.ModuleList(SwinPath(FILTERS if mixer_patches else 3, patch) for patch in swin_patches)
        self.head = nn.Linear(TOKEN_WIDTH if swin_patches else FILTERS, classes)

    def tokens(self, x: torch.Tensor) -> torch.Tensor:
        if self.mixers:
            first, *others = (mixer(x) for mixer in self.mixers)
            x = sum(others, first)
        return torch.cat([swin(x) for swin in self.swins], 1) if self.swins else x.flatten(2).transpose(1, 2)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.head(self.tokens(x).mean(1))


def _activated(convolution: nn.Conv2d) -> nn.Sequential:
    return nn.Sequential(convolution, nn.GELU(), nn.BatchNorm2d(FILTERS))
