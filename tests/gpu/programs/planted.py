"""`planted.py MODEL SEED COUNT`: each training step divides 0 by 0 at one random place, which it prints."""

import copy
import json
import random
import sys

import torch

name, random_source, count = sys.argv[1], random.Random(int(sys.argv[2])), int(sys.argv[3])
torch.manual_seed(0)
if name == "llama":
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = dict(hidden_size=512, intermediate_size=1536, num_hidden_layers=6, num_attention_heads=8)
    model = LlamaForCausalLM(LlamaConfig(vocab_size=8000, **sizes)).cuda()
    tokens = torch.randint(8000, (4, 256), device="cuda")
    mask = (torch.arange(256, device="cuda") >= torch.tensor([[0], [9], [0], [30]], device="cuda")).long()

    def loss():
        return model(tokens, attention_mask=mask, labels=tokens.masked_fill(mask == 0, -100)).loss
else:
    import timm

    model = timm.create_model(name).cuda()
    images, classes = torch.randn(8, 3, 224, 224, device="cuda"), torch.randint(1000, (8,), device="cuda")

    def loss():
        return torch.nn.functional.cross_entropy(model(images), classes)


def spoil(tensor, place):
    """Multiplies by 0 / 0 at one element, and by 1 / 1 at the others."""
    place["index"] = [random_source.randrange(size) for size in tensor.shape]
    ones = torch.ones(tensor.shape, dtype=tensor.dtype, device="cuda")
    ones[tuple(place["index"])] = 0
    return tensor * (ones / ones)


class SpoilsGradient(torch.autograd.Function):
    @staticmethod
    def forward(context, tensor, place):
        context.place = place
        return tensor.clone()

    @staticmethod
    def backward(context, gradient):
        return spoil(gradient, context.place), None


def plant(place):
    """Returns the handle of a hook."""
    if place["phase"] == "optimizer":

        def hook(*_):
            parameter = random_source.choice([*model.parameters()])
            parameter.grad = spoil(parameter.grad, place)

        return optimizer.register_step_pre_hook(hook)
    change = spoil if place["phase"] == "forward" else SpoilsGradient.apply
    return model.get_submodule(place["module"]).register_forward_hook(lambda _, __, output: change(output, place))


weights, optimizer = copy.deepcopy(model.state_dict()), torch.optim.SGD(model.parameters(), lr=1e-3, momentum=0.9)
paths = [path for path, module in model.named_modules() if getattr(module, "weight", None) is not None]
places = random_source.sample([(path, phase) for path in paths for phase in ("forward", "backward")], count - 1)
places.insert(random_source.randrange(count), (None, "optimizer"))
for step, (module, phase) in enumerate(places):
    place = {"step": step, "phase": phase, "module": module}
    with plant(place):
        with torch.autocast("cuda", torch.bfloat16):
            value = loss()
        value.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
    value.item()
    print(json.dumps(place))
    optimizer.zero_grad(), optimizer.state.clear(), model.load_state_dict(weights)
