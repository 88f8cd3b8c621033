"""The three small CNNs. The paper gives their order of layers; the widths are reconstructed."""

from torch import nn

# A number is a 3x3 convolution with that many filters and a ReLU; N is batch norm, P pooling and D dropout.
PLANS = {
    "cnn1": "32 N P 64 N P",
    "cnn2": "32 32 N P 64 N P",
    "cnn3": "32 N 32 N P D 64 N 64 N P D 128 N 128 N P D 256 N 256 N P D",
}


def small_cnn(name: str, classes: int, size: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    channels = 3
    for step in PLANS[name].split():
        if step == "N":
            layers.append(nn.BatchNorm2d(channels))
        elif step == "P":
            layers.append(nn.MaxPool2d(2))
            size //= 2
        elif step == "D":
            layers.append(nn.Dropout(0.2))
        else:
            layers += [nn.Conv2d(channels, int(step), 3, padding=1), nn.ReLU()]
            channels = int(step)
    head = nn.Linear(channels * size * size, 128), nn.ReLU(), nn.Linear(128, classes)
    return nn.Sequential(*layers, nn.Flatten(), nn.Dropout(0.5), *head)
