"""Synthetic weights for AMT-S, RAFT and MUSIQ, at full size and in the official files' layouts.

They yield no meaningful score, but one that moves with the pictures and with every layer.
"""

import typing

import torch
from support.weights import fill, shapes_of


def _conv(name, inputs, outputs, size=3):
    return {f"{name}.weight": (outputs, inputs, size, size), f"{name}.bias": (outputs,)}


def _conv_prelu(name, inputs, outputs):
    return _conv(f"{name}.0", inputs, outputs) | {f"{name}.1.weight": (outputs,)}


def _amt_matching_shapes():
    shapes = _conv("feat_encoder.conv1", 3, 32, 7) | _conv("feat_encoder.conv2", 96, 84, 1)
    for layer, (inputs, width) in enumerate(((32, 32), (32, 64), (64, 96)), start=1):
        for block, entering in enumerate((inputs, width)):
            name, narrow = f"feat_encoder.layer{layer}.{block}", width // 4
            shapes |= _conv(f"{name}.conv1", entering, narrow, 1) | _conv(f"{name}.conv2", narrow, narrow)
            shapes |= _conv(f"{name}.conv3", narrow, width, 1)
            if entering != width:
                shapes |= _conv(f"{name}.downsample.0", entering, width, 1)
    return shapes


def _amt_decoder_shapes(name, inputs, width, outputs):
    shapes = _conv_prelu(f"{name}.0", inputs, width) | _conv(f"{name}.1.conv5", width, width)
    for number, channels in enumerate((width, 20, width, 20), start=1):
        shapes |= _conv_prelu(f"{name}.1.conv{number}", channels, channels)
    shapes[f"{name}.1.prelu.weight"] = (width,)
    return shapes | {f"{name}.2.weight": (width, outputs, 4, 4), f"{name}.2.bias": (outputs,)}


def _amt_update_shapes(name, width):
    shapes = _conv(f"{name}.convc1", 392, 64, 1) | _conv(f"{name}.conv", 84, 68)
    shapes |= _conv(f"{name}.convf1", 4, 40, 7) | _conv(f"{name}.convf2", 40, 20)
    for part, inputs, outputs in (("gru", 72 + width, 76), ("feat_head", 76, width), ("flow_head", 76, 4)):
        shapes |= _conv(f"{name}.{part}.0", inputs, 76) | _conv(f"{name}.{part}.2", 76, outputs)
    return shapes


def amt_state():
    """AMT-S's tensors. They warp by a few pixels, and change colours little, so that few pixels are clamped."""
    shapes = _amt_matching_shapes() | _conv_prelu("comb_block", 9, 18) | _conv("comb_block.2", 18, 3)
    for level, (inputs, width) in enumerate(((3, 20), (20, 32), (32, 44), (44, 56)), start=1):
        name = f"encoder.pyramid{level}"
        shapes |= _conv_prelu(f"{name}.0", inputs, width) | _conv_prelu(f"{name}.1", width, width)
    for level, widths in {4: (113, 112, 48), 3: (136, 132, 36), 2: (100, 96, 24), 1: (64, 60, 24)}.items():
        shapes |= _amt_decoder_shapes(f"decoder{level}.convblock", *widths)
    for level, width in {4: 44, 3: 32, 2: 20}.items():
        shapes |= _amt_update_shapes(f"update{level}", width)
    state = fill(shapes)
    for name, tensor in state.items():
        if tensor.ndim == 1 and name.endswith("weight"):
            tensor -= 0.6  # a PReLU with a slope of 1 would do nothing
    for level in (2, 3, 4):
        state[f"decoder{level}.convblock.2.weight"][:, :4] *= 0.3  # flows
        state[f"update{level}.flow_head.2.weight"] *= 0.3
    state["decoder1.convblock.2.weight"][:, 15:] *= 0.02  # what is added to the colours
    state["comb_block.2.weight"] *= 0.05
    return state


def _shapes_of(make):
    with torch.device("meta"):
        return shapes_of(make())


def _climb_correlations(state):
    """Make RAFT follow motion: four channels carry the correlation's slope (right, left, down, up) to the flow.

    With random weights alone, every pair of frames would have much the same flow.
    """
    opposed = torch.block_diag(*[torch.tensor([[1.0, -1.0], [-1.0, 1.0]])] * 2)
    neighbours = [49, 31, 41, 39]  # of the middle of a lookup's 9 x 9 window
    first_four, motion_input = [0, 1, 2, 3], [256, 257, 258, 259]
    for layer, inputs, gains in (
        ("motion_encoder.convcorr1.0", neighbours, opposed / 8),
        ("motion_encoder.convcorr2.0", first_four, opposed),
        ("motion_encoder.conv.0", first_four, opposed),
        ("recurrent_block.convgru1.convq", motion_input, opposed),
        ("recurrent_block.convgru2.convq", motion_input, opposed),
        ("flow_head.conv1", first_four, opposed / 2),
        ("flow_head.conv2", first_four, opposed[::2] / 2),
    ):
        weight, bias = (state[f"update_block.{layer}.{part}"][: len(gains)] for part in ("weight", "bias"))
        weight *= 0.01
        bias *= 0.01
        weight[:, inputs] += gains[..., None, None] / weight[0, 0].numel()


def raft_state():
    """The tensors of torchvision's large RAFT. Their flows lie on both sides of VBench's threshold for motion."""
    from torchvision.models.optical_flow import raft_large

    state = fill(_shapes_of(raft_large))
    for name, tensor in state.items():
        if name.endswith("running_var"):
            tensor += 1
        elif name.endswith("num_batches_tracked"):
            state[name] = torch.tensor(0)
    matching = state["feature_encoder.conv.weight"]
    matching -= matching.mean(dim=1, keepdim=True)  # or the strongest features would match everything
    _climb_correlations(state)
    return state


def musiq_state():
    """The tensors of pyiqa's MUSIQ. Their scores lie between 0 and 100."""
    from pyiqa.archs.musiq_arch import MUSIQ

    state = fill(_shapes_of(lambda: MUSIQ(pretrained=False)))
    state["head.weight"] *= 20
    state["head.bias"] += 50
    return state


def write_vbench_weights(folder, musiq=True):
    """The three files that VBench's dimensions need beside those of `write_weights`. MUSIQ's needs pyiqa."""
    folder.mkdir(parents=True, exist_ok=True)
    # The official pickle names typing's alias, which torch refuses to read unless it is allowed.
    torch.save({"state_dict": typing.OrderedDict(amt_state()), "epoch": 295}, folder / "amt-s.pth")
    torch.save(raft_state(), folder / "raft_large_C_T_V1-22a6c225.pth")
    if musiq:
        torch.save(musiq_state(), folder / "musiq_spaq_ckpt-358bb6af.pth")
    return folder
