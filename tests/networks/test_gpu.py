import numpy as np
import pytest
import torch

from fusionpipe.data.synthetic import smear
from fusionpipe.networks.build import Layer, Network
from fusionpipe.networks.inference import GPU_BATCH, Runner
from fusionpipe.networks.on_gpu import TorchForward


@pytest.fixture
def batch():
    return Runner(None, 224).stack([smear("monocyte", np.random.default_rng(seed)) for seed in range(5)])


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize(("name", "layer"), [("resnet18", "pool"), ("alexnet", "fc2"), ("dinov2", "pool")])
def test_half_precision_graphs_agree_with_the_cpu(name, layer, batch):
    model = Layer(Network(name, 10, 224), layer).eval().requires_grad_(False)
    expected = model(torch.from_numpy(batch))
    forward = TorchForward(model, "cuda", "f16")
    for rows in slice(0, 5), slice(3, 4):
        assert torch.cosine_similarity(torch.from_numpy(forward(batch[rows])), expected[rows]).min() > 0.999


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_really_full_gpu_gives_smaller_batches(batch):
    forward = TorchForward(Layer(Network("vgg16", 10), "fc2").eval(), "cuda", "f16")
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 1e9) / torch.cuda.mem_get_info()[1])
    try:
        assert forward(batch).shape == (5, 4096)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert forward.batch < GPU_BATCH


def test_batches_shrink_until_they_fit(batch):
    class Cramped(torch.nn.Module):
        def forward(self, images):
            if len(images) > 2:
                raise torch.OutOfMemoryError("CUDA out of memory")
            return images.float().mean((1, 2))

    forward = TorchForward(Cramped(), "cpu", "f32")
    np.testing.assert_allclose(forward(batch), batch.mean((1, 2)), rtol=1e-4)
    assert forward.batch == 2
