import subprocess
import sys

import numpy as np
import pytest
import timm
import torch
import torchvision

from fusionpipe.data.synthetic import smear
from fusionpipe.errors import InputError
from fusionpipe.networks.addition_net import Addition, ResponseNorm
from fusionpipe.networks.build import Layer, Network, load
from fusionpipe.networks.catalogue import ABLATIONS, FROM_SCRATCH
from fusionpipe.networks.gradcam import grad_cam
from fusionpipe.networks.inference import open_network
from fusionpipe.networks.schedule import Schedule
from fusionpipe.networks.step import Step
from fusionpipe.networks.weights import find_weights

IMAGES = [smear("monocyte", np.random.default_rng(seed)) for seed in range(3)]


def test_addition_net_has_the_papers_shapes():
    network, shapes = Network("4b-additionnet", 100).eval(), {}
    for module in network.modules():
        if isinstance(module, Addition | torch.nn.Linear):
            module.register_forward_hook(lambda m, given, out: shapes.update({m: (given[0].shape[1], *out.shape[1:])}))
    assert Layer(network, "fc2")(torch.zeros(1, 227, 227, 3)).min() < 0  # read before its ReLU
    assert list(shapes.values()) == [(96, 96, 27, 27), (9216, 4096), (4096, 4096), (4096, 100)]
    x = 50 * torch.rand(2, 9, 4, 4)
    torch.testing.assert_close(ResponseNorm(9)(x), torch.nn.LocalResponseNorm(5)(x))


def test_the_mixer_has_the_papers_tokens():
    assert Network("sc-mp-mixer", 4).body.tokens(torch.zeros(1, 3, 112, 112)).shape == (1, 980, 256)
    assert len(set(ABLATIONS.values())) == 7


@pytest.mark.parametrize(("name", "counts"), [("cnn1", (2, 2, 2)), ("cnn2", (3, 2, 2)), ("cnn3", (8, 8, 4))])
def test_the_small_cnns_have_the_papers_layers(name, counts):
    kinds = [type(module).__name__ for module in Network(name, 4).body]
    assert tuple(map(kinds.count, ("Conv2d", "BatchNorm2d", "MaxPool2d"))) == counts


@pytest.mark.parametrize("name", FROM_SCRATCH)
def test_each_architecture_learns(name):
    torch.manual_seed(0)
    network, labels = Network(name, 2, None if name == "4b-additionnet" else 16), torch.arange(4) % 2
    images = (torch.randint(60, (4, 16, 16, 3)) + 150 * torch.eye(3)[labels][:, None, None]).byte()
    step, losses = Step(network, Schedule(1, augment="none", plain=True), torch.device("cpu")), []
    while len(losses) < 60 and (len(losses) < 2 or losses[-1] > 0.1):
        step.totals.zero_()
        step(images, labels, 1e-4 if name == "4b-additionnet" else 1e-3)
        losses.append(step.totals[0].item())
    assert losses[-1] <= 0.1 < losses[0]


@pytest.mark.parametrize(
    ("name", "layer", "width"),
    [
        ("vgg19", "fc2", 4096),
        ("resnet101", "pool", 2048),
        ("mobilenet", "pool", 1024),
        ("mobilenet", "logits", 1000),
        ("googlenet", "pool", 1024),
        ("alexnet", "fc1", 4096),
    ],
)
def test_layer_widths(name, layer, width):
    with torch.device("meta"):
        assert Layer(Network(name, 1000), layer).eval()(torch.zeros(2, 224, 224, 3)).shape == (2, width)


def test_the_cpu_runtime_equals_torch_on_a_local_checkpoint(checkpoint):
    weights = find_weights("mobilenet", checkpoint("mobilenetv1_100"))
    runner, model = (
        open_network(weights, "logits"),
        timm.create_model("mobilenetv1_100.ra4_e3600_r224_in1k", checkpoint_path=weights.path),
    )
    x = (torch.from_numpy(runner.stack(IMAGES)).permute(0, 3, 1, 2) / 255 - 0.5) / 0.5
    np.testing.assert_allclose(runner(IMAGES), model.eval()(x).detach(), atol=1e-4)
    runner.turns = 8
    square = runner.stack(IMAGES)[0]
    np.testing.assert_allclose(runner([square]), runner([np.rot90(square[::-1]).copy()]), atol=1e-4)


def test_torchvision_checkpoints_load(tmp_path):
    torch.save(torchvision.models.googlenet(init_weights=False).state_dict(), tmp_path / "g.pth")
    assert load(find_weights("googlenet", tmp_path / "g.pth"), classes=3).body.fc.out_features == 3


@pytest.mark.parametrize("name", ["resnet10t", "vit_tiny_patch16_224", "convnext_atto"])
def test_loading_leaves_no_weight_unset(name, tmp_path):
    saved = timm.create_model(name, num_classes=0).state_dict()
    torch.save(saved, tmp_path / "headless.pth")
    loaded = load(find_weights(name, tmp_path / "headless.pth")).body.state_dict()
    assert len(loaded) == len(saved) + 2
    assert all((value == saved.get(key, 0)).all() for key, value in loaded.items())


def test_wrong_weights_are_never_half_loaded(checkpoint, tmp_path):
    for name, file in ("resnet34", checkpoint("resnet18")), ("resnet10t", checkpoint("resnet18")):
        with pytest.raises(InputError, match="does not hold weights"):
            load(find_weights(name, file))
    torch.save(torch.nn.Linear(2, 2), tmp_path / "code.pth")
    with pytest.raises(InputError, match="plain tensors"):
        load(find_weights("resnet18", tmp_path / "code.pth"))


def test_grad_cam_points_at_the_evidence():
    network = Network("cnn1", 2)
    for parameter in network.parameters():
        torch.nn.init.constant_(parameter, 0.01 if parameter.ndim > 1 else 0.1)
    image = torch.zeros(1, 64, 64, 3, dtype=torch.uint8) + 120
    image[:, 8:24, 40:56] = 255
    heat = grad_cam(network, image)[0]
    assert heat[16, 48] > 0.9 > heat[48, 16]


def test_openvino_loads_without_its_telemetry():
    code = "from fusionpipe.networks.devices import openvino; print(openvino().tools.ovc.telemetry_utils.tm.__name__)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip().endswith("telemetry_stub")
