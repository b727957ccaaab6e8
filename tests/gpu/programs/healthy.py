"""`healthy.py NAME`: work for the libraries on a GPU machine, whose results are finite. It prints them."""

import json
import sys

PROGRAMS = {}


def program(function):
    PROGRAMS[function.__name__] = function


def train(model, loss, dtype=None, steps=3, **options):
    import torch

    optimizer = torch.optim.AdamW([it for it in model.parameters() if it.requires_grad], lr=1e-4, **options)
    scaler = torch.amp.GradScaler(init_scale=2.0**20, enabled=dtype == torch.float16)
    done, was_skipped = 0, False
    # An overflow is handled only once a later step is applied, and any step can overflow.
    while done < steps or was_skipped:
        scale = scaler.get_scale()
        with torch.autocast("cuda", dtype, enabled=dtype is not None):
            value = loss()
        optimizer.zero_grad()
        scaler.scale(value).backward()
        scaler.unscale_(optimizer)
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()
        done, was_skipped = done + 1, scaler.get_scale() < scale
        yield value.item()


def language_model(kind, config, dtype, steps=3, change=lambda model: model, **options):
    import torch
    import transformers

    with torch.device("cuda"):
        model = change(getattr(transformers, kind)(config))
        tokens = torch.randint(3, 8000, (4, 381))
        mask = (torch.arange(381) < torch.tensor([[381], [200], [377], [33]])).long()
    labels = tokens.masked_fill(mask == 0, -100)
    return train(model, lambda: model(tokens, attention_mask=mask, labels=labels).loss, dtype, steps, **options)


def image_model(name, dtype, memory_format=None):
    import timm
    import torch

    model = timm.create_model(name).cuda().to(memory_format=memory_format or torch.contiguous_format)
    images, classes = torch.randn(16, 3, 224, 224, device="cuda"), torch.randint(1000, (16,), device="cuda")
    return train(model, lambda: torch.nn.functional.cross_entropy(model(images), classes), dtype)


@program
def bert():
    import torch
    from transformers import BertConfig

    return language_model("BertForMaskedLM", BertConfig(), torch.bfloat16)


@program
def gpt2_with_a_scaler():
    import torch
    from transformers import GPT2Config

    return language_model("GPT2LMHeadModel", GPT2Config(n_layer=6), torch.float16, steps=14, fused=True)


@program
def t5():
    from transformers import T5Config

    return language_model("T5ForConditionalGeneration", T5Config(decoder_start_token_id=0), None)


@program
def lora():
    import torch
    from peft import LoraConfig, get_peft_model
    from transformers import LlamaConfig

    config = LlamaConfig(vocab_size=8000, hidden_size=1024, intermediate_size=2816, num_hidden_layers=4)
    adapt = lambda model: get_peft_model(model, LoraConfig(target_modules=["q_proj", "v_proj"]))  # noqa: E731
    return language_model("LlamaForCausalLM", config, torch.bfloat16, change=adapt)


@program
def generation():
    import torch
    from transformers import GPT2Config, GPT2LMHeadModel

    model, prompt = GPT2LMHeadModel(GPT2Config(n_layer=4)).cuda().half().eval(), torch.randint(9000, (3, 17)).cuda()
    options = dict(max_new_tokens=12, pad_token_id=0)
    yield model.generate(prompt, do_sample=True, top_k=40, top_p=0.9, **options).sum().item()
    yield model.generate(prompt, num_beams=3, **options).sum().item()


@program
def resnet():
    import torch

    return image_model("resnet50", torch.bfloat16, torch.channels_last)


@program
def efficientnet():
    return image_model("efficientnet_b0", None)


@program
def swin():
    import torch

    return image_model("swin_tiny_patch4_window7_224", torch.bfloat16)


@program
def recurrent():
    import torch

    model = torch.nn.LSTM(256, 512, 2, bidirectional=True, dropout=0.1).cuda()
    frames, targets = torch.randn(200, 16, 256, device="cuda"), torch.randint(1, 1024, (16, 30), device="cuda")
    lengths = [(200 - 7 * at for at in range(16)), (30 - at for at in range(16))]
    lengths = [tuple(row) for row in lengths]
    return train(model, lambda: torch.nn.functional.ctc_loss(model(frames)[0].log_softmax(-1), targets, *lengths))


@program
def compiled():
    import torch

    model = torch.nn.TransformerEncoderLayer(512, 8, batch_first=True).cuda()
    batch, run = torch.randn(8, 200, 512, device="cuda"), torch.compile(model)
    return train(model, lambda: run(batch).square().mean(), torch.bfloat16)


@program
def sparse():
    import torch

    dense = torch.randn(4000, 4000, device="cuda") * (torch.rand(4000, 4000, device="cuda") < 0.01)
    other = torch.randn(4000, 300, device="cuda", requires_grad=True)
    for matrix in (dense.to_sparse(), dense.to_sparse_csr()):
        torch.sparse.mm(matrix, other).square().mean().backward()
        yield other.grad.sum().item()
        yield (matrix @ matrix).to_dense().sum().item()


@program
def fourier():
    import torch

    for shape in ((64, 512, 512), (7, 1009, 331)):
        field = torch.randn(shape, device="cuda", requires_grad=True)
        torch.fft.irfft2(torch.fft.rfft2(field) * 2).square().mean().backward()
        yield field.grad.sum().item()
    sound = torch.randn(8, 160000, device="cuda")
    yield torch.stft(sound, 400, window=torch.hann_window(400).cuda(), return_complex=True).abs().sum().item()


@program
def solvers():
    import torch

    for shape, dtype in (((700, 700), torch.float32), ((40, 30, 30), torch.float64)):
        matrix, linalg = torch.randn(shape, device="cuda", dtype=dtype), torch.linalg
        definite = matrix @ matrix.mT + torch.eye(shape[-1], device="cuda")
        results = [linalg.solve(definite, matrix), linalg.cholesky(definite), linalg.eigh(definite)[1]]
        results += [linalg.qr(matrix)[0], linalg.svd(matrix)[1], linalg.inv(definite)]
        results += [linalg.lstsq(definite, matrix)[0]]
        yield from (result.sum().item() for result in results)


@program
def orderings():
    import torch

    values = torch.randn(300, 10007, device="cuda")
    results = [values.sort()[0], values.topk(50)[0], values.median(1)[0], values.cumsum(1), values.round().unique()]
    results += [values[values > 1], values.histc(), torch.cdist(values, values), values.logcumsumexp(1)]
    results += [values.quantile(0.3, 1), torch.cat([values[:, ::2], values[:, 1::3]], 1), values.cummax(1)[0]]
    return (result.sum().item() for result in results)


@program
def cupy_science():
    import cupy
    import cupyx.scipy.ndimage
    import cupyx.scipy.sparse.linalg

    matrix = cupy.random.default_rng(0).standard_normal((900, 900), dtype=cupy.float32)
    definite = matrix @ matrix.T + 900 * cupy.eye(900, dtype=cupy.float32)
    results = [cupy.linalg.solve(definite, matrix), abs(cupy.fft.fft2(matrix)), cupy.sort(matrix)]
    results += [cupyx.scipy.ndimage.gaussian_filter(matrix, 2)]
    results += [cupyx.scipy.sparse.linalg.cg(cupyx.scipy.sparse.csr_matrix(definite), matrix[0])[0]]
    return (float(result.sum()) for result in results)


@program
def jax_science():
    import jax
    import jax.numpy as jnp

    matrix = jax.random.normal(jax.random.key(0), (600, 600))
    definite = matrix @ matrix.T + 600 * jnp.eye(600)
    attend = lambda x: jax.nn.softmax(jnp.where(jnp.tri(600, dtype=bool), x @ x.T / 600, -jnp.inf)) @ x  # noqa: E731
    results = [jnp.linalg.solve(definite, matrix), jnp.abs(jnp.fft.fft2(matrix)), jnp.linalg.eigh(definite)[0]]
    results += [jax.jit(jax.grad(lambda x: attend(x).sum()))(matrix), jnp.sort(matrix)]
    return (float(result.sum()) for result in results)


@program
def differential_equations():
    import diffrax
    import jax.numpy as jnp

    term = diffrax.ODETerm(lambda _, heat, __: jnp.roll(heat, 1) + jnp.roll(heat, -1) - 2 * heat)
    control = diffrax.PIDController(rtol=1e-4, atol=1e-6)
    start = jnp.sin(jnp.arange(100000) / 9)
    yield float(diffrax.diffeqsolve(term, diffrax.Tsit5(), 0, 3, 0.1, start, stepsize_controller=control).ys.sum())


print(json.dumps({"results": list(PROGRAMS[sys.argv[1]]())}))
