import numpy as np
import pytest

from fid_kg.records import Edge, Example, Gold, Node, Passage, Subgraph

WORDS = "river city king song film paper north green stone light house music world story water road".split()


def make_stock_t5(kind="flan", **changes):
    """A small random T5. "flan" and "mt5" have a gated feed-forward layer and an untied output layer."""
    import torch
    from transformers import MT5Config, MT5ForConditionalGeneration, T5Config, T5ForConditionalGeneration

    torch.manual_seed(0)
    shape = {"d_model": 32, "d_ff": 48, "d_kv": 8, "num_heads": 3, "num_layers": 2, "vocab_size": 32128}
    shape |= {"decoder_start_token_id": 0, **changes}
    if kind == "t5":
        return T5ForConditionalGeneration(T5Config(**shape)).eval()
    if kind == "mt5":
        stock = MT5ForConditionalGeneration(MT5Config(**shape))
    else:
        config = T5Config(**shape, feed_forward_proj="gated-gelu", tie_word_embeddings=False)
        stock = T5ForConditionalGeneration(config)
    stock.lm_head.weight = torch.nn.Parameter(0.3 * torch.randn_like(stock.shared.weight))
    return stock.eval()


@pytest.fixture(scope="session")
def t5_tokenizer():
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained("google/flan-t5-small")


@pytest.fixture(scope="session")
def tiny_t5(tmp_path_factory, t5_tokenizer):
    """The folder of a small random Flan-T5."""
    folder, stock = tmp_path_factory.mktemp("tiny-t5"), make_stock_t5()
    stock.config.tie_word_embeddings = False
    stock.save_pretrained(folder)
    t5_tokenizer.save_pretrained(folder)
    return str(folder)


def make_examples(count, seed=0):
    """Examples of uneven size. Every third has no graph, and every fourth no passage."""
    rng = np.random.default_rng(seed)

    def text(low, high):
        return " ".join(rng.choice(WORDS, rng.integers(low, high)))

    examples = []
    for number in range(count):
        size = 0 if number % 3 == 2 else int(rng.integers(2, 6))
        nodes = tuple(Node(f"e{n}", f"{text(1, 3)} {n}", float(rng.random()), n == 0) for n in range(size))
        edges = tuple(Edge(int(rng.integers(n)), text(1, 3), n, 1 / n) for n in range(1, size))
        passages = tuple(Passage(str(n), text(1, 3), text(3, 40)) for n in range(3 - number % 4))
        gold = Gold((nodes[-1].label if nodes else text(1, 5),))
        examples.append(Example(f"q{number}", text(3, 9), (), Subgraph(nodes, edges), passages, gold=gold))
    return examples
