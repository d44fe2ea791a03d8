"""Trains digits.pt: OpenNMT-py's audio model, at a small size, on digit strings that espeak-ng speaks.

The model and its checkpoint are OpenNMT-py's own. The loop is not, so that minutes on one core are enough: rows are
padded with silence to one length, which spares the packed sequences, and two extra losses make attention align early.
One is CTC on the encoder. The other draws attention to the diagonal, and fades out.

    pip install torch numpy configargparse six requests tqdm pyyaml
    pip install --no-deps OpenNMT-py==1.2.0 torchtext==0.4.0
    python train.py digits.pt
"""

import argparse
import collections
import pathlib
import random
import time
from typing import Any, NamedTuple

import numpy as np
import onmt.inputters
import onmt.model_builder
import onmt.opts
import onmt.utils.parse
import torch
import torchtext.vocab
import voices
from torch.nn import functional

OPTIONS = """
    -model_type audio -rnn_type LSTM -encoder_type brnn -enc_layers 3 -audio_enc_pooling 2,2,2 -enc_rnn_size 128
    -dec_layers 1 -dec_rnn_size 96 -tgt_word_vec_size 24 -global_attention mlp -dropout 0
"""
RATE, WINDOW, HOP = 16000, 320, 160
SPECIALS = ["<unk>", "<blank>", "<s>", "</s>"]
BLANK, START, END = 1, 2, 3
RECORDINGS, BATCH = 5000, 16

Corpus = list[tuple[list[int], torch.Tensor]]


class Batch(NamedTuple):
    spectrograms: torch.Tensor  # [time, batch, bins]
    tokens: torch.Tensor  # [steps, batch], from <s> to </s>
    counts: torch.Tensor  # the digits in each row
    spans: torch.Tensor  # [batch, 2]: where speech starts and how long it lasts, as fractions of the row


def make_corpus() -> Corpus:
    """Digits and their samples at RATE, from the shortest recording to the longest."""
    chance = random.Random(1)
    corpus = []
    for _ in range(RECORDINGS):
        digits, samples, rate = voices.record(chance, testing=False)
        samples = np.trim_zeros(samples)
        fifths = len(samples) * 5 // rate + 1
        spectrum = np.fft.rfft(samples, fifths * rate // 5)
        resampled = np.fft.irfft(spectrum, fifths * RATE // 5)[: len(samples) * RATE // rate] * RATE / rate
        corpus.append((digits, torch.from_numpy(resampled.round().clip(-32768, 32767).astype(np.int16))))
    return sorted(corpus, key=lambda recording: len(recording[1]))


def spectrograms(sound: torch.Tensor) -> torch.Tensor:
    """OpenNMT's features of 16-bit samples, heard through a random channel."""
    rows = len(sound)
    noise = torch.randn(sound.shape[1]) * 10 ** (torch.rand(rows, 1) * 3 - 0.5) * (torch.rand(rows, 1) < 0.6)
    sound = ((sound + noise) * 10 ** (-torch.rand(rows, 1))).round() * 65536
    magnitudes = torch.stft(sound, WINDOW, HOP, window=torch.hamming_window(WINDOW), return_complex=True).abs()
    frequency = torch.linspace(0, 1, magnitudes.shape[1])[:, None]
    cutoff = torch.where(torch.rand(rows, 1, 1) < 0.2, 0.45, 0.9) + 0.2 * torch.rand(rows, 1, 1)
    low_pass = torch.sigmoid((cutoff - frequency) * 100) + 10 ** (-2 - 2 * torch.rand(rows, 1, 1))
    features = torch.log1p(magnitudes * low_pass * torch.exp(torch.randn(rows, 1, 1) * frequency))
    features = (features - features.mean((1, 2), keepdim=True)) / features.std((1, 2), keepdim=True)
    return features.permute(2, 0, 1).contiguous()


def draw_batch(corpus: Corpus, reach: float) -> Batch:
    """Recordings of about one length, from the shortest `reach` of the corpus."""
    first = random.randrange(-100, int(len(corpus) * reach) - 100)
    chosen = random.sample(corpus[max(first, 0) : first + 200], BATCH)
    length = max(len(samples) for _, samples in chosen) + int(random.random() ** 3 * RATE)
    length += -length % (8 * HOP)
    sound, spans = torch.zeros(BATCH, length), torch.zeros(BATCH, 2)
    counts = torch.tensor([len(digits) for digits, _ in chosen])
    tokens = torch.full((int(counts.max()) + 2, BATCH), BLANK)
    for row, (digits, samples) in enumerate(chosen):
        start = random.choice([0, random.randint(0, length - len(samples))])
        sound[row, start : start + len(samples)] = samples
        spans[row] = torch.tensor([start, len(samples)]) / length
        tokens[: len(digits) + 2, row] = torch.tensor([START, *(len(SPECIALS) + digit for digit in digits), END])
    return Batch(spectrograms(sound), tokens, counts, spans)


def encode(encoder: Any, frames: torch.Tensor) -> Any:
    """What OpenNMT's encoder computes when all rows have one length."""
    for layer in range(encoder.enc_layers):
        if layer > 0:
            frames = getattr(encoder, f"batchnorm_{layer - 1}")(frames.flatten(0, 1)).view_as(frames)
        frames = getattr(encoder, f"rnn_{layer}")(frames)[0]
        stride = encoder.enc_pooling[layer]
        frames = frames[: len(frames) // stride * stride].unflatten(0, (-1, stride)).amax(1)
    return encoder.W(frames)


def losses(model: Any, batch: Batch) -> torch.Tensor:
    """The decoder's cross entropy, the encoder's CTC loss, and the distance of attention from the diagonal."""
    memory = encode(model.encoder, batch.spectrograms)
    zeros = torch.zeros(2, BATCH, memory.shape[2] // 2)
    model.decoder.init_state(None, memory, (zeros, zeros))
    outputs, attention = model.decoder(batch.tokens[:-1, :, None], memory)
    targets = batch.tokens[1:]
    scores = model.generator(outputs).flatten(0, 1)
    entropy = functional.cross_entropy(scores, targets.flatten(), ignore_index=BLANK, label_smoothing=0.02)
    lengths = torch.full((BATCH,), len(memory))
    ctc = functional.ctc_loss(
        model.ctc(memory).log_softmax(2), targets.T, lengths, batch.counts, blank=BLANK, zero_infinity=True
    )
    said = (torch.arange(len(targets))[:, None] + 0.5) / batch.counts
    expected = batch.spans[:, 0] + batch.spans[:, 1] * said.clamp(max=1)
    distance = ((torch.arange(len(memory)) + 0.5) / len(memory) - expected[:, :, None]) * batch.counts[:, None]
    astray = (attention["std"] * (1 - torch.exp(-(distance**2)))).sum(2)[targets != BLANK].mean()
    return torch.stack([entropy, ctc, astray])


def train(model: Any, corpus: Corpus, steps: int) -> None:
    model.ctc = torch.nn.Linear(model.decoder.hidden_size, len(SPECIALS) + len(voices.WORDS))
    optimizer = torch.optim.AdamW(model.parameters(), betas=(0.9, 0.98), weight_decay=0.05, fused=True)
    recent = torch.zeros(3)
    for step in range(1, steps + 1):
        progress = step / steps
        optimizer.param_groups[0]["lr"] = 4e-3 * min(step / 50, 1, 1.7 * (1.005 - progress))
        parts = losses(model, draw_batch(corpus, reach=min(1, 0.25 + 3 * progress)))
        optimizer.zero_grad()
        torch.autograd.backward(parts @ torch.tensor([1, 0.5, max(0, 1 - 1.5 * progress)]))
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        recent += parts.detach() / 50
        if step % 50 == 0:
            print(f"step {step}, {time.process_time():.0f} s: losses {recent.numpy().round(3)}", flush=True)
            recent.zero_()
    del model.ctc


def new_model() -> tuple[Any, Any, Any]:
    parser = onmt.utils.parse.ArgumentParser()
    onmt.opts.model_opts(parser)
    onmt.opts.train_opts(parser)
    options = parser.parse_args([*OPTIONS.split(), "-data", "digits"])
    parser.update_model_opts(options)
    fields = onmt.inputters.get_fields("audio", 0, 0)
    # A vocabulary is ordered by falling frequency.
    frequencies = collections.Counter({word: 10 - digit for digit, word in enumerate(voices.WORDS)})
    fields["tgt"].base_field.vocab = torchtext.vocab.Vocab(frequencies, specials=SPECIALS)
    model = onmt.model_builder.build_base_model(options, fields, gpu=False)
    # OpenNMT starts every parameter near zero, from which normalisations and embeddings take long to grow.
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm1d | torch.nn.Embedding):
            module.reset_parameters()
    return model, fields, options


def main() -> None:
    parser = argparse.ArgumentParser(description="Train the recogniser of spoken digits.")
    parser.add_argument("checkpoint", type=pathlib.Path)
    parser.add_argument("--steps", type=int, default=3000)
    parser.add_argument("--corpus", type=pathlib.Path, help="a file that keeps the synthesised speech between runs")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(1)
    random.seed(1)
    model, fields, options = new_model()
    if arguments.corpus and not arguments.corpus.exists():
        torch.save(make_corpus(), arguments.corpus)
    train(model, torch.load(arguments.corpus) if arguments.corpus else make_corpus(), arguments.steps)
    weights = {name: value for name, value in model.state_dict().items() if not name.startswith("generator.")}
    saved = {"model": weights, "generator": model.generator.state_dict(), "vocab": fields, "opt": options}
    torch.save({**saved, "optim": None}, arguments.checkpoint)


if __name__ == "__main__":
    main()
