"""Builds models with OpenNMT-py itself, and saves each one's checkpoint beside the results of its own forward pass.

It needs PyTorch and OpenNMT-py 1.2.0. `python real_models.py data lstm gru old` writes the files in data/.
"""

import collections
import pathlib
import sys
from typing import Any

import numpy as np
import onmt.inputters
import onmt.model_builder
import onmt.opts
import onmt.utils.parse
import torch
import torchtext.vocab

TINY = "-sample_rate 800 -enc_rnn_size 8 -dec_rnn_size 6 -word_vec_size 5 -param_init 0.9"
SMALL = "-enc_rnn_size 52 -dec_rnn_size 38 -word_vec_size 19 -param_init 0.3"
LAYOUTS = [
    "-encoder_type brnn -enc_layers 3 -audio_enc_pooling 2,1,3 -dec_layers 2",
    "-enc_layers 2 -audio_enc_pooling 2 -dec_layers 3",
    "-encoder_type brnn -layers 1",
    "-enc_layers 3 -audio_enc_pooling 1,5,1 -dec_layers 1 -rnn_size 40 -word_vec_size 40 -share_decoder_embeddings",
    "-encoder_type brnn -layers 2 -audio_enc_pooling 3,2 -bridge -sample_rate 22050",
]
KINDS = [
    (cell, attention, feed) for cell in ("LSTM", "GRU") for attention in ("mlp", "dot", "general") for feed in (0, 1)
]
MODELS = {
    "lstm": f"{TINY} {LAYOUTS[0]} -global_attention mlp",
    "gru": f"{TINY} {LAYOUTS[1]} -rnn_type GRU -global_attention general -input_feed 0",
    "old": f"{TINY} {LAYOUTS[2]} -rnn_type GRU -global_attention dot",
    "tutorial": "-rnn_size 512 -enc_layers 4 -audio_enc_pooling 1,1,2,2 -dec_layers 1 -global_attention mlp -dropout 0",
} | {
    f"{cell}-{attention}-{feed}": f"{SMALL} {LAYOUTS[index % len(LAYOUTS)]} -rnn_type {cell} "
    f"-global_attention {attention} -input_feed {feed}"
    for index, (cell, attention, feed) in enumerate(KINDS)
}
LENGTHS, STEPS = [67, 48, 31, 7], 6


def build(flags: str) -> tuple[Any, Any, Any]:
    parser = onmt.utils.parse.ArgumentParser()
    onmt.opts.model_opts(parser)
    onmt.opts.train_opts(parser)
    options = parser.parse_args(["-data", "none", "-model_type", "audio", *flags.split()])
    parser.update_model_opts(options)
    fields = onmt.inputters.get_fields("audio", 0, 0)
    symbols = collections.Counter([*"abcdefghijklmnopqrstuvwxyé", "<space>"])
    fields["tgt"].base_field.vocab = torchtext.vocab.Vocab(symbols, specials=["<unk>", "<blank>", "<s>", "</s>"])
    model = onmt.model_builder.build_base_model(options, fields, gpu=False)
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm1d):
            for statistic in (module.weight, module.running_var):
                statistic.uniform_(0.3, 1.5)
            module.running_mean.normal_(0, 0.2)
    return model.eval(), fields, options


def forward(model: Any, options: Any) -> dict[str, Any]:
    """With the batch first, as the converted models have it."""
    bins = int(options.sample_rate * options.window_size) // 2 + 1
    source, lengths = torch.randn(len(LENGTHS), 1, bins, LENGTHS[0]), torch.tensor(LENGTHS)
    tokens = torch.randint(31, (STEPS + 1, len(LENGTHS), 1))
    _, memory, memory_lengths = model.encoder(source, lengths)
    outputs, attention = model(source, tokens, lengths)
    return {
        "spectrogram": source[:, 0].transpose(1, 2),
        "lengths": lengths,
        "tokens": tokens[:-1, :, 0].T,
        "memory": memory.transpose(0, 1),
        "memory_lengths": memory_lengths,
        "log_probabilities": model.generator(outputs).transpose(0, 1),
        "attention": attention["std"].transpose(0, 1),
        "parameters": torch.tensor([sum(p.numel() for p in part.parameters()) for part in model.children()]),
    }


def save(name: str, folder: pathlib.Path) -> None:
    """Half of the files are in the older format. "old" also has 16-bit weights and the first form of vocabulary."""
    torch.manual_seed(1)
    model, fields, options = build(MODELS[name])
    if name == "old":
        model.half().float()
    results: dict[str, Any] = {key: value.contiguous().numpy() for key, value in forward(model, options).items()}
    np.savez_compressed(folder / f"{name}.npz", **results)
    if name == "old":
        model.half()
        fields = [("tgt", fields["tgt"].base_field.vocab)]
    weights = {key: value for key, value in model.state_dict().items() if "generator" not in key}
    # Training on a GPU saves a recurrence's weights as views of one storage.
    shared = [key for key in weights if key.startswith("encoder.rnn_0.")]
    pieces = torch.cat([weights[key].flatten() for key in shared]).split([weights[key].numel() for key in shared])
    weights |= {key: piece.view_as(weights[key]) for key, piece in zip(shared, pieces, strict=True)}
    optimiser = {"training_step": 1, "optimizer": torch.optim.Adam(model.parameters()).state_dict()}
    saved = {"model": weights, "generator": model.generator.state_dict(), "vocab": fields, "opt": options}
    is_zip = name != "old" and list(MODELS).index(name) % 2 == 0
    torch.save({**saved, "optim": optimiser}, folder / f"{name}.pt", _use_new_zipfile_serialization=is_zip)


if __name__ == "__main__":
    torch.set_num_threads(1)
    with torch.no_grad():
        for model_name in sys.argv[2:] or MODELS:
            save(model_name, pathlib.Path(sys.argv[1]))
