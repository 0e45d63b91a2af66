"""Where each data set's authors publish it."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Download:
    description: str
    urls: Sequence[str]


_TRIVIAQA = "https://nlp.cs.washington.edu/triviaqa/data"
_GQA = "https://downloads.cs.stanford.edu/nlp/data/gqa"
_DPR = "https://dl.fbaipublicfiles.com/dpr"
_COMMONSENSEQA = "https://s3.amazonaws.com/commensenseqa"  # the bucket's own spelling
_GITHUB = "https://raw.githubusercontent.com"
_PARTS = ("train", "dev", "test")

CATALOGUE = {
    "triviaqa": Download("TriviaQA with its evidence files", [f"{_TRIVIAQA}/triviaqa-rc.tar.gz"]),
    "triviaqa-unfiltered": Download(
        "TriviaQA's open-domain questions", [f"{_TRIVIAQA}/triviaqa-unfiltered.tar.gz"]
    ),
    "gqa": Download(
        "GQA's questions and scene graphs", [f"{_GQA}/sceneGraphs.zip", f"{_GQA}/questions1.2.zip"]
    ),
    "commonsenseqa": Download(
        "CommonsenseQA's random split",
        [
            f"{_COMMONSENSEQA}/{name}.jsonl"
            for name in ("train_rand_split", "dev_rand_split", "test_rand_split_no_answers")
        ],
    ),
    "explagraphs": Download(
        "ExplaGraphs, as G-Retriever uses it",
        [
            f"{_GITHUB}/XiaoxinHe/G-Retriever/659d796ce1c7fdc3fe901df9f79cf6f89a0be218/dataset/expla_graphs/train_dev.tsv"
        ],
    ),
    "dpr-questions": Download(
        "DPR's splits of Natural Questions and TriviaQA",
        [
            f"{_DPR}/data/retriever/{name}"
            for part in _PARTS
            for name in (f"nq-{part}.qa.csv", f"trivia-{part}.qa.csv.gz")
        ],
    ),
    "dpr-nq": Download(
        "Natural Questions with DPR's 100 passages each",
        [f"{_DPR}/data/retriever_results/single/nq-{part}.json.gz" for part in _PARTS],
    ),
    "dpr-wikipedia": Download("DPR's 21M Wikipedia passages", [f"{_DPR}/wikipedia_split/psgs_w100.tsv.gz"]),
    "wikidata5m": Download(
        "Wikidata5m's facts, aliases and descriptions",
        [
            "https://www.dropbox.com/s/6sbhm0rwo4l73jq/wikidata5m_transductive.tar.gz?dl=1",
            "https://www.dropbox.com/s/lnbhc8yuhit4wm5/wikidata5m_alias.tar.gz?dl=1",
            "https://www.dropbox.com/s/7jp4ib8zo3i6m10/wikidata5m_text.txt.gz?dl=1",
        ],
    ),
    "conceptnet": Download(
        "ConceptNet 5.7's assertions",
        ["https://s3.amazonaws.com/conceptnet/downloads/2019/edges/conceptnet-assertions-5.7.0.csv.gz"],
    ),
}
