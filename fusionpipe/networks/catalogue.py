"""The networks that have short names. Any other name is looked up in timm."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Architecture:
    timm: str | None = None  # the timm name with its weights' tag; None for networks defined elsewhere
    layer: str = "pool"
    size: int | None = None  # the input side; None takes it from timm
    cell_size: int | None = None  # the side for a cell that is cut out, which has only 128 pixels to show
    milliseconds: float = 40  # typical for an image on one CPU core, for the estimate at the start of a run
    bf16: bool = False  # whether bfloat16 is safe; with depthwise convolutions, cosines with fp32 fall under 0.99
    any_batch: bool = False  # whether a CPU gives the same rows, sooner, in batches of any size


WITHOUT_BF16 = 3  # times as long as its `milliseconds`, for a network that could use bfloat16
ADDITION_NET = "4b-additionnet"
ABLATIONS = {  # name: (ConvMixer patch sizes, Swin patch sizes)
    "convmixer": ((2,), ()),
    "swin": ((), (2,)),
    "mp-convmixer": ((2, 4, 8), ()),
    "mp-convmixer-swin": ((2, 4, 8), (2,)),
    "mp-swin": ((), (2, 4)),
    "convmixer-mp-swin": ((2,), (2, 4)),
    "sc-mp-mixer": ((2, 4, 8), (2, 4)),
}
SMALL_CNNS = ("cnn1", "cnn2", "cnn3")
FROM_SCRATCH = (ADDITION_NET, *ABLATIONS, *SMALL_CNNS)
TORCHVISION = {"alexnet": "AlexNet_Weights", "googlenet": "GoogLeNet_Weights"}

NETWORKS = {
    "resnet50": Architecture("resnet50.tv_in1k", cell_size=128, bf16=True),
    "efficientnet_b0": Architecture("efficientnet_b0.ra_in1k", cell_size=128, milliseconds=9),
    "vgg16": Architecture("vgg16.tv_in1k", "fc2", milliseconds=120, bf16=True),
    "vgg19": Architecture("vgg19.tv_in1k", "fc2", milliseconds=150, bf16=True),
    "resnet101": Architecture("resnet101.tv_in1k", cell_size=128, milliseconds=75, bf16=True),
    "mobilenet": Architecture("mobilenetv1_100.ra4_e3600_r224_in1k", cell_size=128, milliseconds=9),
    "mobilenetv2": Architecture("mobilenetv2_100.ra_in1k", cell_size=128, milliseconds=6),
    "densenet201": Architecture("densenet201.tv_in1k"),
    "inception_resnet_v2": Architecture("inception_resnet_v2.tf_in1k"),
    "dinov2": Architecture(
        "vit_small_patch14_dinov2.lvd142m", size=168, cell_size=112, milliseconds=25, bf16=True, any_batch=True
    ),
    "alexnet": Architecture(layer="fc2", size=224),
    "googlenet": Architecture(size=224),
    ADDITION_NET: Architecture(layer="fc2", size=227, milliseconds=15, bf16=True),
    **dict.fromkeys(ABLATIONS, Architecture(size=112)),
    **dict.fromkeys(SMALL_CNNS, Architecture(size=64, milliseconds=2)),
}
# The sides that timm gives those with no `size`, so that images can be prepared before timm is imported.
TIMM_SIDES = {name: 224 for name, each in NETWORKS.items() if not each.size} | {"inception_resnet_v2": 299}
LAYERS = ("pool", "logits", "fc1", "fc2")


def architecture(name: str) -> Architecture:
    return NETWORKS.get(name) or Architecture(name, "fc2" if name.startswith("vgg") else "pool")
