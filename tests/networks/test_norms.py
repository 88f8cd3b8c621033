import numpy as np
import torch

from fusionpipe.networks.augment import prepare
from fusionpipe.networks.build import Network
from fusionpipe.networks.schedule import Schedule
from fusionpipe.networks.training import train


def test_after_one_step_a_batch_norm_has_the_statistics_of_the_training_images(tmp_path):
    torch.manual_seed(0)
    network, images = Network("cnn1", 2, 16), torch.randint(0, 256, (20, 16, 16, 3), dtype=torch.uint8)
    schedule, rows = Schedule(1, 16, augment="none", balance=False), (np.arange(16), np.arange(16, 20))
    train(network, images, np.arange(20) % 2, rows, schedule, torch.device("cpu"), 0, tmp_path / "checkpoint")
    given = network.body[:2](network.normalise(prepare(images[:16], 16)))
    assert torch.allclose(network.body[2].running_mean, given.mean((0, 2, 3)), atol=0.02)
