import pytest
import timm
import torch
from timm.models.vgg import ConvMlp

from fusionpipe.networks.catalogue import TIMM_SIDES, architecture
from fusionpipe.networks.cpu import tuned


@pytest.mark.parametrize("side", [3, 4])
def test_a_tuned_vgg_head_gives_what_its_convolutions_give(side):
    torch.manual_seed(0)
    head, x = ConvMlp(4, 8, kernel_size=3).eval(), torch.randn(2, 4, side, side)
    with tuned(head):
        found = head(x)
    assert torch.allclose(found, head(x), atol=1e-6)


def test_the_listed_sides_are_timms():
    assert {name: timm.get_pretrained_cfg(architecture(name).timm).input_size[-1] for name in TIMM_SIDES} == TIMM_SIDES
