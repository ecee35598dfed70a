"""A tiny DINOv2 checkpoint with seeded weights, and a picture to show it."""

import json

import numpy as np
import safetensors.numpy

WIDTH, LAYERS, HEADS, SIDE = 24, 4, 2, 5


def write_checkpoint(folder, gated=False, seed=0, registers=0, dtype="f"):
    shapes = {
        "embeddings.cls_token": (1, 1, WIDTH),
        "embeddings.mask_token": (1, WIDTH),
        "embeddings.position_embeddings": (1, SIDE * SIDE + 1, WIDTH),
        "embeddings.patch_embeddings.projection.weight": (WIDTH, 3, 14, 14),
        "embeddings.patch_embeddings.projection.bias": (WIDTH,),
        "layernorm.weight": (WIDTH,),
        "layernorm.bias": (WIDTH,),
    }
    layers = {f"attention.{name}": (WIDTH, WIDTH) for name in ("attention.query", "attention.key", "attention.value")}
    layers |= {"attention.output.dense": (WIDTH, WIDTH), "norm1": (WIDTH,), "norm2": (WIDTH,)}
    if gated:
        layers |= {"mlp.weights_in": (128, WIDTH), "mlp.weights_out": (WIDTH, 64)}
    else:
        layers |= {"mlp.fc1": (4 * WIDTH, WIDTH), "mlp.fc2": (WIDTH, 4 * WIDTH)}
    for index in range(LAYERS):
        block = f"encoder.layer.{index}"
        shapes |= {f"{block}.layer_scale{n}.lambda1": (WIDTH,) for n in (1, 2)}
        for name, shape in layers.items():
            shapes |= {f"{block}.{name}.weight": shape, f"{block}.{name}.bias": shape[:1]}
    if registers:
        shapes["embeddings.register_tokens"] = (1, registers, WIDTH)
    random = np.random.RandomState(seed)
    weights = {name: random.normal(0, 0.03 if len(s) == 4 else 0.5, s).astype(dtype) for name, s in shapes.items()}
    folder.mkdir(parents=True, exist_ok=True)
    safetensors.numpy.save_file(weights, folder / "model.safetensors", {"format": "pt"})
    config = {"model_type": "dinov2", "patch_size": 14, "image_size": 14 * SIDE, "hidden_size": WIDTH}
    config |= {"num_hidden_layers": LAYERS, "num_attention_heads": HEADS, "use_swiglu_ffn": gated}
    if registers:
        config |= {"model_type": "dinov2_with_registers", "num_register_tokens": registers}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def picture():
    return np.random.RandomState(1).randint(0, 256, (42, 98, 3)).astype(np.uint8)
