"""Small random checkpoints, with the published ones' tensor names and configuration keys."""

import json
import zlib

import numpy as np
from safetensors.numpy import save_file

DECILES = [level / 10 for level in range(1, 10)]


def linear(name, outputs, inputs, bias=False):
    return {f"{name}.weight": (outputs, inputs)} | ({f"{name}.bias": (outputs,)} if bias else {})


def skip_perceptron(name, inputs, hidden, outputs, bias=True):
    return (
        linear(f"{name}.hidden_layer", hidden, inputs, bias)
        | linear(f"{name}.output_layer", outputs, hidden, bias)
        | linear(f"{name}.residual_layer", outputs, inputs, bias)
    )


def chronos():
    levels = [0.05, *DECILES, 0.95]
    configuration = {
        "architectures": ["Chronos2Model"],
        "model_type": "t5",
        "d_model": 16,
        "d_ff": 40,
        "d_kv": 8,
        "num_heads": 3,
        "num_layers": 2,
        "layer_norm_epsilon": 1e-6,
        "rope_theta": 10000.0,
        "chronos_config": {
            "context_length": 1024,
            "input_patch_size": 16,
            "input_patch_stride": 16,
            "output_patch_size": 16,
            "max_output_patches": 16,
            "quantiles": levels,
            "use_arcsinh": True,
            "use_reg_token": True,
        },
    }
    shapes = {"shared.weight": (2, 16), "encoder.final_layer_norm.weight": (16,)}
    shapes |= skip_perceptron("input_patch_embedding", 48, 40, 16)
    shapes |= skip_perceptron("output_patch_embedding", 16, 40, 16 * len(levels))
    for block in range(2):
        layer = f"encoder.block.{block}.layer"
        shapes |= {f"{layer}.{part}.layer_norm.weight": (16,) for part in range(3)}
        shapes |= linear(f"{layer}.2.mlp.wi", 40, 16) | linear(f"{layer}.2.mlp.wo", 16, 40)
        for part in range(2):
            shapes |= {f"{layer}.{part}.self_attention.{letter}.weight": (24, 16) for letter in "qkv"}
            shapes |= linear(f"{layer}.{part}.self_attention.o", 16, 24)
    return configuration, shapes


def timesfm():
    configuration = {
        "hidden_size": 16,
        "intermediate_size": 16,
        "head_dim": 8,
        "num_attention_heads": 2,
        "num_hidden_layers": 2,
        "patch_length": 32,
        "horizon_length": 128,
        "quantile_horizon_length": 1024,
        "rms_norm_eps": 1e-6,
    }
    shapes = skip_perceptron("tokenizer", 64, 16, 16)
    shapes |= skip_perceptron("output_projection_point", 16, 16, 1280, bias=False)
    shapes |= skip_perceptron("output_projection_quantiles", 16, 16, 10240, bias=False)
    for block in ("stacked_xf.0", "stacked_xf.1"):
        shapes |= {f"{block}.{norm}_ln.scale": (16,) for norm in ("pre_attn", "post_attn", "pre_ff", "post_ff")}
        shapes |= {f"{block}.attn.{name}": (8,) for name in ("query_ln.scale", "key_ln.scale")}
        shapes |= {f"{block}.attn.per_dim_scale.per_dim_scale": (8,), f"{block}.attn.qkv_proj.weight": (48, 16)}
        shapes |= {f"{block}.{name}.weight": (16, 16) for name in ("attn.out", "ff0", "ff1")}
    return configuration, shapes


def moirai():
    configuration = {
        "d_model": 128,
        "d_ff": 24,
        "num_layers": 2,
        "patch_size": 16,
        "num_predict_token": 4,
        "max_seq_len": 512,
        "attn_dropout_p": 0,
        "dropout_p": 0,
        "scaling": True,
        "quantile_levels": DECILES,
    }
    shapes = skip_perceptron("in_proj", 32, 128, 128) | skip_perceptron("out_proj", 128, 128, 576)
    shapes["encoder.norm.weight"] = (128,)
    for block in ("encoder.layers.0", "encoder.layers.1"):
        shapes |= {f"{block}.{norm}.weight": (128,) for norm in ("norm1", "norm2")}
        shapes |= {f"{block}.self_attn.{letter}_norm.weight": (64,) for letter in "qk"}
        shapes |= {f"{block}.self_attn.{part}_proj.weight": (128, 128) for part in ("q", "k", "v", "out")}
        shapes |= linear(f"{block}.self_attn.var_attn_bias.emb", 2, 2) | linear(f"{block}.ffn.fc2", 128, 24)
        shapes |= linear(f"{block}.ffn.fc1", 24, 128) | linear(f"{block}.ffn.fc_gate", 24, 128)
    return configuration, shapes


def ttm(horizon=96):
    configuration = {
        "context_length": 512,
        "prediction_length": horizon,
        "patch_length": 64,
        "patch_stride": 64,
        "d_model": 16,
        "decoder_d_model": 8,
        "num_layers": 1,
        "decoder_num_layers": 1,
        "adaptive_patching_levels": 2,
        "decoder_adaptive_patching_levels": 0,
        "expansion_factor": 2,
        "norm_eps": 1e-5,
        "dropout": 0.1,
        "head_dropout": 0.1,
        "scaling": "std",
    }
    shapes = linear("backbone.encoder.patcher", 16, 64, True) | linear("decoder.adapter", 8, 16, True)
    shapes |= linear("head.base_forecast_block", horizon, 64, True)
    layers = {
        "backbone.encoder.mlp_mixer_encoder.mixers.0.mixer_layers.0": (16, 8),
        "backbone.encoder.mlp_mixer_encoder.mixers.1.mixer_layers.0": (8, 16),
        "decoder.decoder_block.mixers.0": (8, 8),
    }
    for layer, (patches, width) in layers.items():
        for mixer, size in ((f"{layer}.patch_mixer", patches), (f"{layer}.feature_mixer", width)):
            shapes |= {f"{mixer}.norm.norm.weight": (width,), f"{mixer}.norm.norm.bias": (width,)}
            shapes |= linear(f"{mixer}.mlp.fc1", 2 * size, size, True) | linear(
                f"{mixer}.mlp.fc2", size, 2 * size, True
            )
            shapes |= linear(f"{mixer}.gating_block.attn_layer", size, size, True)
    return configuration, shapes


def time_moe():
    configuration = {
        "hidden_size": 16,
        "intermediate_size": 12,
        "num_attention_heads": 2,
        "num_hidden_layers": 2,
        "num_experts": 4,
        "num_experts_per_tok": 2,
        "horizon_lengths": [1, 8, 32, 64],
        "rms_norm_eps": 1e-6,
        "rope_theta": 10000,
    }
    shapes = linear("model.embed_layer.emb_layer", 16, 1) | linear("model.embed_layer.gate_layer", 16, 1)
    shapes["model.norm.weight"] = (16,)
    for head, stride in enumerate(configuration["horizon_lengths"]):
        shapes |= linear(f"lm_heads.{head}.out_layer", stride, 16)
    for block in ("model.layers.0", "model.layers.1"):
        shapes |= {f"{block}.{norm}_layernorm.weight": (16,) for norm in ("input", "post_attention")}
        shapes |= linear(f"{block}.ffn_layer.gate", 4, 16) | linear(f"{block}.ffn_layer.shared_expert_gate", 1, 16)
        for letter in "qkvo":
            shapes |= linear(f"{block}.self_attn.{letter}_proj", 16, 16, bias=letter != "o")
        for expert, hidden in {"shared_expert": 12, **{f"experts.{number}": 6 for number in range(4)}}.items():
            shapes |= {f"{block}.ffn_layer.{expert}.{part}_proj.weight": (hidden, 16) for part in ("gate", "up")}
            shapes |= linear(f"{block}.ffn_layer.{expert}.down_proj", 16, hidden)
    return configuration, shapes


CHECKPOINTS = {"chronos-2": chronos, "timesfm": timesfm, "moirai": moirai, "ttm-512-96": ttm, "time-moe": time_moe}


def write(folder, configuration, shapes):
    """Every tensor is random, norms and biases too, so that mistaking one for another changes the forecast."""
    tensors = {}
    for name, shape in shapes.items():
        values = np.random.default_rng(zlib.crc32(name.encode())).normal(size=shape)
        if len(shape) == 2:
            values *= 0.7 / np.sqrt(shape[1])
        else:
            values = 0.2 * values + (not name.endswith("bias"))
        tensors[name] = values.astype(np.float32)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(configuration))
    save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})


def contexts(count, steps=512, channels=1, seed=0):
    """Noisy waves `[context, step, channel]`, each with its own level, scale and period."""
    random = np.random.default_rng(seed)
    level, scale, period = random.uniform([-3, 0.5, 10], [3, 2, 60], (count, 1, channels, 3)).transpose(3, 0, 1, 2)
    waves = np.sin(2 * np.pi * np.arange(steps)[:, None] / period)
    return level + scale * (waves + 0.3 * random.normal(size=waves.shape))
