"""The usual way to feed a network: Pillow, torchvision's transforms and a DataLoader, in eager fp32."""

import torch
from PIL import Image
from torchvision import transforms


class Images(torch.utils.data.Dataset):
    def __init__(self, paths, size=224, augment=False):
        self.paths, self.classes = paths, sorted({path.parent.name for path in paths})
        random = [
            transforms.RandomAffine(180, (0.04, 0.04), (0.9, 1.1)),
            transforms.RandomHorizontalFlip(),
            transforms.ColorJitter(0.1, 0.1),
        ]
        steps = [
            transforms.Resize((size, size)),
            *random * augment,
            transforms.ToTensor(),
            transforms.Normalize(0.45, 0.225),
        ]
        self.transform = transforms.Compose(steps)

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        path = self.paths[index]
        return self.transform(Image.open(path).convert("RGB")), self.classes.index(path.parent.name)


def extract(model, paths, device="cpu", workers=2, batch=32):
    loader = torch.utils.data.DataLoader(Images(paths), batch, num_workers=workers, pin_memory=device != "cpu")
    with torch.no_grad():
        return torch.cat([model(images.to(device)).cpu() for images, _ in loader])
