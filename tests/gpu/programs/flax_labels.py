"""Trains a flax transformer, and prints what XLA's own text says of each instruction of the step."""

import json
import re

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax


class Block(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = x + nn.MultiHeadDotProductAttention(4)(nn.LayerNorm()(x))
        return x + nn.Dense(256)(nn.gelu(nn.Dense(1024)(nn.LayerNorm()(x))))


class Net(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = nn.Conv(256, (3,))(x)
        for number in range(3):
            x = Block(name=f"block{number}")(x)
        return nn.Dense(10)(x)


net, optimizer, x = Net(), optax.adam(1e-3), jax.random.normal(jax.random.key(1), (8, 128, 32))
params = jax.jit(net.init)(jax.random.key(0), x)
state = optimizer.init(params)


def train(params, state, x):
    gradients = jax.grad(lambda params: jnp.mean(net.apply(params, x) ** 2))(params)
    updates, state = optimizer.update(gradients, state)
    return optax.apply_updates(params, updates), state


step = jax.jit(train).lower(params, state, x).compile()
for _ in range(3):
    params, state = jax.block_until_ready(step(params, state, x))
for line in step.as_text().split("\nENTRY")[1].splitlines():
    if found := re.match(r"\s*(?:ROOT )?%(\S+) = (.*?) (fusion|custom-call)\(", line):
        name = re.search(r'op_name="([^";]*)', line)
        shapes = [json.loads(shape) for shape in re.findall(r"\w(\[[\d,]*\])", found[2])]
        print(json.dumps({"operator": found[1], "opcode": found[3], "name": name and name[1], "shapes": shapes}))
