"""`jax_clean.py TYPE`: 30 clean training steps among all that looks like a NaN and is none."""

import json
import sys

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np

BATCH, LENGTH, WIDTH = 8, 128, 128
dtype = {"f32": np.float32, "bf16": ml_dtypes.bfloat16}[sys.argv[1]]
random = np.random.default_rng(0)


def loss_of(weights, tokens, mask, labels):
    hidden = weights["embedding"][tokens]
    attention = jax.nn.softmax(hidden @ hidden.transpose(0, 2, 1) / WIDTH + mask)
    logits = jax.nn.log_softmax(jnp.tanh(attention @ hidden) @ weights["head"])
    return -(logits * jax.nn.one_hot(labels, WIDTH, dtype=dtype)).astype(jnp.float32).sum(-1).mean()


@jax.jit
def prepare(tokens):
    mask = jnp.triu(jnp.full((LENGTH, LENGTH), -jnp.inf, dtype), 1)
    return mask, jnp.where(tokens % 4 == 0, -1, tokens), jnp.full((BATCH, LENGTH), -1, jnp.int32)


@jax.jit
def train(weights, tokens, mask, labels):
    loss, gradients = jax.value_and_grad(loss_of)(weights, tokens, mask, labels)
    return loss, jax.tree.map(lambda weight, gradient: weight - 2 * gradient, weights, gradients)


def leave_nans_in_the_pool():
    """These bits are a NaN in f32 and bf16. They are uploaded, so no kernel makes them."""
    jax.device_put(np.full(1 << 23, 0x7FC07FC0, np.int32)).block_until_ready().delete()


weights = {name: jax.device_put(random.normal(size=(WIDTH, WIDTH)).astype(dtype)) for name in ["embedding", "head"]}
losses = []
for step in range(30):
    if step % 10 == 0:
        leave_nans_in_the_pool()
    tokens = jax.device_put(random.integers(WIDTH, size=(BATCH, LENGTH), dtype=np.int32))
    mask, labels, _ = prepare(tokens)
    loss, weights = train(weights, tokens, mask, labels)
    losses.append(float(loss))
print(json.dumps({"losses": losses}))
