"""The fast T5 against stock transformers and brute force."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from peft import LoraConfig, inject_adapter_in_model
from transformers.modeling_outputs import BaseModelOutput

from fid_kg.models.t5 import ops, packing
from fid_kg.models.t5.blocks import DecoderCache
from fid_kg.models.t5.decoding import beam_search
from fid_kg.models.t5.model import FusionT5, Pruning, Tokens, passage_scores
from tests.conftest import make_stock_t5

LENGTHS = [[5, 40, 17, 17], [9], [150, 1]]
TARGETS = torch.tensor([[0, 5, 9, 7], [0, 8, 3, 2], [0, 4, 4, 6]])


@pytest.fixture(params=["kernels", "formulas"])
def path(request, monkeypatch):
    """The fused CPU kernels, or the plain formulas that a GPU runs."""
    monkeypatch.setattr(ops, "_fused", lambda x: request.param == "kernels")
    monkeypatch.setattr(ops, "_has_fast_sdpa", lambda x: request.param == "formulas")
    for name in ("_CPU_INFERENCE", "_CPU_TRAINING"):
        monkeypatch.setattr(packing, name, packing._Sizes(8, 48, 64))


def passages_of(lengths, vocabulary=50):
    rng = np.random.default_rng(0)
    return [[rng.integers(2, vocabulary, length) for length in question] for question in lengths]


def tokens_of(model, passages):
    ids = np.concatenate([passage for question in passages for passage in question])
    return Tokens(model.shared.weight, ids, [list(map(len, question)) for question in passages])


def our_logits(model, passages):
    return model.logits(model.decode(model.shared(TARGETS), model.encode(tokens_of(model, passages))))


def stock_states(stock, question):
    return BaseModelOutput(torch.cat([stock.encoder(torch.tensor(ids)[None])[0] for ids in question], 1))


def stock_logits(stock, passages):
    return torch.cat(
        [
            stock(encoder_outputs=stock_states(stock, question), decoder_input_ids=target[None]).logits
            for question, target in zip(passages, TARGETS, strict=True)
        ]
    )


def gradients(stock, logits):
    stock.zero_grad()
    logits.log_softmax(-1)[..., 3].sum().backward()
    return {name: p.grad.clone() for name, p in stock.named_parameters() if p.requires_grad}


@pytest.mark.parametrize("kind", ["flan", "t5", "mt5"])
def test_logits_and_gradients_equal_stock(kind, path):
    stock, passages = make_stock_t5(kind, vocab_size=50), passages_of(LENGTHS)
    ours, expected = our_logits(FusionT5(stock).eval(), passages), stock_logits(stock, passages)
    torch.testing.assert_close(ours, expected, atol=1e-4, rtol=0)
    torch.testing.assert_close(gradients(stock, ours), gradients(stock, expected), atol=1e-4, rtol=1e-3)


def test_bf16_stays_close_to_fp32(path):
    stock, passages = make_stock_t5(vocab_size=50), passages_of(LENGTHS)
    exact = gradients(stock, stock_logits(stock, passages))
    for name, rounded in gradients(
        stock, our_logits(FusionT5(stock, torch.bfloat16).eval(), passages)
    ).items():
        assert torch.cosine_similarity(rounded.flatten(), exact[name].flatten(), 0) > 0.99, name


def test_lora_counts_in_training_and_once_frozen():
    stock, passages = make_stock_t5(vocab_size=50), passages_of(LENGTHS)
    plain = stock_logits(stock, passages)
    inject_adapter_in_model(LoraConfig(r=2, target_modules=["q", "k", "v"], init_lora_weights=False), stock)
    model, expected = FusionT5(stock).eval(), stock_logits(stock, passages)
    assert (expected - plain).abs().max() > 0.1
    ours = gradients(stock, our_logits(model, passages))
    torch.testing.assert_close(ours, gradients(stock, expected), atol=1e-3, rtol=1e-3)
    model.freeze()
    torch.testing.assert_close(our_logits(model, passages), expected, atol=1e-4, rtol=0)


def test_recomputing_draws_the_same_dropout(path):
    stock, passages, found = make_stock_t5(vocab_size=50), passages_of(LENGTHS), []
    model = FusionT5(stock).train()
    for model.recompute in (False, True):
        torch.manual_seed(1)
        found.append(gradients(stock, our_logits(model, passages)))
    torch.testing.assert_close(*found)


@torch.no_grad()
def test_greedy_decoding_equals_generate_when_questions_end_at_different_times():
    stock, passages = make_stock_t5(vocab_size=6), passages_of([[n, 7] for n in range(1, 25)], 6)
    expected = []
    for question in passages:
        output = stock.generate(encoder_outputs=stock_states(stock, question), max_new_tokens=9)[
            0, 1:
        ].tolist()
        expected.append(output[: output.index(1)] if 1 in output else output)
    assert len(set(map(len, expected))) > 1
    model = FusionT5(stock).eval()
    found = beam_search(
        model, model.encode(tokens_of(model, passages)), DecoderCache(), beams=1, max_tokens=9
    )
    assert [decoded.tokens for decoded in found] == expected


@torch.no_grad()
def test_a_wide_beam_finds_the_most_probable_output():
    stock, passages = make_stock_t5(vocab_size=4), passages_of([[n, 3] for n in range(1, 7)], 4)
    model = FusionT5(stock).eval()
    found = beam_search(
        model, model.encode(tokens_of(model, passages)), DecoderCache(), beams=40, max_tokens=3
    )
    outputs = [[*words, 1][:3] for n in range(4) for words in itertools.product((0, 2, 3), repeat=n)]
    for question, decoded in zip(passages, found, strict=True):
        states = stock_states(stock, question)
        scores = [
            -len(o) * stock(encoder_outputs=states, labels=torch.tensor([o])).loss.item() for o in outputs
        ]
        assert [*decoded.tokens, 1][:3] == outputs[np.argmax(scores)]
        assert decoded.log_probability == pytest.approx(max(scores), abs=1e-4)


@torch.no_grad()
def test_passage_scores_are_mean_cross_attention_logits():
    stock, passages = make_stock_t5(vocab_size=50), passages_of(LENGTHS[:1])
    for module in stock.modules():
        if hasattr(module, "config"):
            module.config._attn_implementation = "eager"
    start, states = TARGETS[:1, :1], stock_states(stock, passages[0])
    weights = stock(encoder_outputs=states, decoder_input_ids=start, output_attentions=True).cross_attentions
    logits = torch.cat(weights).log().mean((0, 1, 2))  # up to a constant
    expected = np.array([part.mean().item() for part in logits.split(LENGTHS[0])])
    model, cache = FusionT5(stock).eval(), DecoderCache()
    fused = model.encode(tokens_of(model, passages))
    model.decode(model.shared(start), fused, cache)
    scores = passage_scores(fused, cache, LENGTHS[:1])[0]
    np.testing.assert_allclose(scores - scores.mean(), expected - expected.mean(), atol=1e-4)


@torch.no_grad()
def test_pruning_equals_reading_only_the_kept_passages(path):
    model, passages = FusionT5(make_stock_t5(vocab_size=50)).eval(), passages_of(LENGTHS)
    pruned, kept = model.encode_pruned(tokens_of(model, passages), Pruning(after_layer=1, keep=2))
    assert list(map(len, kept)) == [2, 1, 2]
    chosen = [[question[n] for n in numbers] for question, numbers in zip(passages, kept, strict=True)]
    torch.testing.assert_close(pruned, model.encode(tokens_of(model, chosen)))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.lists(st.integers(1, 900), min_size=1, max_size=12), min_size=1, max_size=5))
def test_packing_sends_every_token_to_its_own_place(lengths):
    packed = packing.Packing.of(lengths, torch.device("cpu"))
    places, tokens = torch.cat(packed.place_of_row).numpy(), np.concatenate(packed.token_of_row)
    is_real = places < len(lengths) * packed.fused_width
    expected = [
        n * packed.fused_width + t for n, question in enumerate(lengths) for t in range(sum(question))
    ]
    assert places[is_real][np.argsort(tokens[is_real])].tolist() == expected
    assert (~is_real).sum() < 8 * sum(map(len, lengths))
    assert [sum(group.rows for group in chunk) for chunk in packed.chunks] == list(
        map(len, packed.token_of_row)
    )


def test_a_device_is_never_asked_for_a_value_in_a_training_step():
    """Tensors on the meta device have no values, so any host synchronisation would raise."""
    model = FusionT5(make_stock_t5(vocab_size=50), torch.bfloat16).to("meta").train()
    fused = model.encode(tokens_of(model, passages_of(LENGTHS)))
    model.logits(model.decode(model.shared(TARGETS.to("meta")), fused)).sum().backward()
    assert all(parameter.grad is not None for parameter in model.parameters())
