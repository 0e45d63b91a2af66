import re
from typing import get_args

import bm25s
import pytest

from fid_kg.config.questions import Format, QuestionsConfig
from fid_kg.errors import UserError
from fid_kg.records import Passage
from preprocess.passages import rank_passages, split_document
from preprocess.questions import ADAPTERS, open_questions, read_questions
from preprocess.splits import graphqa_split


def read(path, **options):
    return list(read_questions(path, QuestionsConfig(**options)))


def triples(question):
    return {(fact.head, fact.relation, fact.tail) for fact in question.graph.facts()}


def test_the_option_lists_every_adapter():
    assert set(get_args(Format)) == set(ADAPTERS)


def trivia(filename="Paris.txt", domain="Web"):
    question = {
        "Question": "Which river crosses Paris?",
        "QuestionId": "tc_1",
        "Answer": {
            "Value": "THE SEINE",
            "Aliases": ["Seine"],
            "NormalizedAliases": ["seine"],
            "HumanAnswers": ["Sein"],
        },
        "EntityPages": [{"Filename": filename, "Title": "City"}],
        "SearchResults": [{"Filename": "1/1_1.txt", "Title": "Guide", "Description": "A snippet."}],
    }
    return {"Data": [question], "Domain": domain, "VerifiedEval": False}


def test_triviaqa_splits_and_ranks_its_evidence(write, capsys):
    write("evidence/wikipedia/Paris.txt", "filler " * 200 + "The river crosses Paris.")
    [(question, gold)] = read(write("qa/web-dev.json", trivia()))
    assert question.passages[0].text == "The river crosses Paris."
    assert [len(passage.text.split()) for passage in question.passages] == [4, 100, 100, 2]
    assert "1 documents are missing" in capsys.readouterr().err
    assert (gold.answers, gold.target) == (("THE SEINE", "Seine"), "The Seine")
    assert gold.extra == {
        "official_keys": ["tc_1--Paris.txt", "tc_1--1/1_1.txt"],
        "official_answers": ["seine", "Sein"],
    }


def test_triviaqa_without_evidence_leaves_passages_to_the_index(write, capsys):
    [(question, gold)] = read(write("qa/wikipedia-dev.json", trivia(domain="Wikipedia")))
    assert question.passages is None
    assert gold.extra["official_keys"] == ["tc_1"]
    assert "--evidence" in capsys.readouterr().err


def test_triviaqa_reads_nothing_outside_its_evidence(write):
    write("evidence/wikipedia/Paris.txt", "text")
    write("notes.txt", "private")
    with pytest.raises(UserError, match="outside the evidence folder"):
        read(write("qa/web-dev.json", trivia("../../notes.txt")))


def test_triviaqa_from_the_hub(write):
    row = {
        "question": "Which river?",
        "question_id": "tc_1",
        "entity_pages": {
            "filename": ["a.txt", "b.txt"],
            "title": ["A", "B"],
            "wiki_context": ["Hills.", "A river."],
        },
        "search_results": {"filename": [], "title": [], "search_context": []},
        "answer": {"value": "Seine", "aliases": ["La Seine"], "normalized_aliases": ["la seine"]},
    }
    hidden = row | {"answer": {"value": "<unk>", "aliases": [], "normalized_aliases": []}}
    (question, gold), (_, no_gold) = read(write("rows.jsonl", [row, hidden]))
    assert (question.id, [passage.title for passage in question.passages]) == ("tc_1", ["B", "A"])
    assert (gold.answers, no_gold.answers) == (("Seine", "La Seine"), ())


def test_ranking_has_the_scores_of_bm25s():
    text = " ".join(f"w{n * n % 37}" for n in range(1030))
    passages = list(split_document("d", "", text))
    oracle = bm25s.BM25(k1=0.9, b=0.4)
    oracle.index([passage.text.split() for passage in passages], show_progress=False)
    ranked = rank_passages("W1, w4 and w25?", passages)
    assert [p.score for p in ranked] == pytest.approx(
        sorted(oracle.get_scores(["w1", "w4", "w25"]), reverse=True)
    )
    assert " ".join(passage.text for passage in passages) == text
    assert rank_passages("who", [Passage("0", "", "")])[0].score == 0


SCENE = {
    "width": 100,
    "height": 100,
    "location": "outdoors",
    "objects": {
        "01": {"name": "man", "attributes": ["tall"], "relations": [{"name": "wearing", "object": "03"}]},
        "02": {"name": "man", "attributes": ["tall"], "relations": {"0": {"name": "near", "object": "01"}}},
        "03": {"name": "hat", "x": 70, "y": 0, "w": 10, "h": 10},
        "04": {"name": "tree"},
    },
}


def test_gqa_keeps_namesakes_apart_and_leaks_nothing(write, capsys):
    leaks = {
        "fullAnswer": "LEAK",
        "semanticStr": "LEAK",
        "semantic": [{"argument": "LEAK"}],
        "annotations": {"a": "LEAK"},
    }
    asked = {
        "question": "Who is near?",
        "answer": "man",
        "isBalanced": False,
        "types": {"structural": "query"},
    }
    write("val_sceneGraphs.json", {"0042": SCENE})
    rows = {"007": leaks | asked | {"imageId": "0042"}, "008": asked | {"imageId": "42"}}
    (question, gold), (unmatched, _) = read(write("val_balanced_questions.json", rows))
    assert (question.id, gold.answers, gold.type, gold.extra["balanced"]) == ("007", ("man",), "query", False)
    assert "LEAK" not in repr(question)
    assert [node.id for node in question.graph.nodes if node.label == "man"] == ["01", "02"]
    assert triples(question) == {
        ("image", "location", "outdoors"),
        ("image", "shows", "tree"),
        ("man", "is", "tall"),
        ("man", "wearing", "hat"),
        ("man", "near", "man"),
        ("hat", "side of the image", "top"),
        ("hat", "side of the image", "right"),
    }
    assert question.passages[0].text.startswith("The image shows: man (2 times), hat, tree.")
    assert question.passages[1].text == "The man (2) is tall. The man (2) is near the man (1)."
    assert unmatched.graph is None
    assert "1 questions have no scene graph" in capsys.readouterr().err


def test_scene_graph_splits_share_no_image(write):
    rows = "".join(f"{n},{n % 10},What?,yes\n" for n in range(50))
    path = write("questions.csv", f"id,image_id,question,answer\n{rows}")
    images = [{int(q.id) % 10 for q, _ in read(path, split=name)} for name in ("train", "val", "test")]
    assert [len(part) for part in images] == [6, 2, 2]
    assert set.union(*images) == set(range(10))


def test_graphqa_split_is_that_of_train_test_split():
    # scikit-learn's documented example holds out [8, 1] of range(10) first, with random_state=42.
    parts = graphqa_split(range(10))
    assert parts["train"] == [7, 2, 9, 4, 3, 6]
    assert {*parts["dev"], *parts["test"]} == {8, 1, 5, 0}


def test_commonsenseqa_in_both_layouts(write):
    choices = [{"label": "A", "text": "bank"}, {"label": "B", "text": "mall"}]
    official = {
        "id": "x",
        "answerKey": "B",
        "question": {"stem": "Where?", "question_concept": "door", "choices": choices},
    }
    hub = official | {
        "question": "Where?",
        "question_concept": "door",
        "choices": {"label": ["A", "B"], "text": ["bank", "mall"]},
    }
    first, second, hidden = read(write("q.jsonl", [official, hub, hub | {"answerKey": ""}]))
    assert first == second
    assert (first[0].choices, first[0].entities, first[1].answers) == (("bank", "mall"), None, ("mall",))
    assert hidden[1].answers == ()
    with pytest.raises(UserError, match="line 1: `answerKey` is 'C'"):
        read(write("bad.jsonl", [official | {"answerKey": "C"}]))


def test_metaqa_brackets_become_gold_and_never_input(write):
    pairs = read(write("qa.txt", '[Foreign Land], when was it\t1996\n"so" who made [[REC]]\tA|B\n'))
    assert [(q.text, q.entities, gold.entities, gold.answers) for q, gold in pairs] == [
        ("Foreign Land, when was it", None, ("Foreign Land",), ("1996",)),
        ('"so" who made [REC]', None, ("[REC]",), ("A", "B")),
    ]


def test_dpr_question_files(write):
    path = write("nq.qa.csv", 'who is [x]\t[\'a|b\']\nwho sings\t"[\'A\', ""B \'s C""]"\n')
    assert [(q.text, gold.answers) for q, gold in read(path)] == [
        ("who is [x]", ("a|b",)),
        ("who sings", ("A", "B 's C")),
    ]
    with pytest.raises(UserError, match="line 2: expected a list"):
        read(write("cut.qa.csv", "who\t['a']\nwhat\t['b"))


def test_pathquestion_keeps_a_path_in_one_split(write):
    lines = (
        f" wording {wording} of E{n} ?\t{end}(A_(live)/B/)\tE{n}#r#M#s#{end}\n"
        for n in range(60)
        for wording, end in enumerate(("A_(live)", "B"))
    )
    path = write("PQL-2H.txt", "".join(lines))
    parts = [read(path, split=name) for name in ("train", "dev", "test")]
    starts = [{gold.entities for _, gold in part} for part in parts]
    assert (sum(map(len, parts)), sum(map(len, starts))) == (120, 60)
    assert [gold.answers for _, gold in read(path, limit=2)] == [("A (live)", "B"), ("B", "A (live)")]


def test_explagraphs_with_and_without_header_and_split_file(write):
    lines = "".join(f"Belief {n}.\tReason.\tcounter\t(a; is a; b (x))(b (x); causes; c)\n" for n in range(5))
    path = write("explagraphs.tsv", f"arg1\targ2\tlabel\tgraph\n{lines}")
    assert read(path) == read(write("official.tsv", lines))
    write("explagraphs-split.json", {"train": [0, 1], "val": [3]})
    [(question, gold)] = read(path, split="dev")
    assert re.match(r"Argument 1: Belief 3\. Argument 2: Reason\.", question.text)
    assert triples(question) == {("a", "is a", "b (x)"), ("b (x)", "causes", "c")}
    assert (question.choices, gold.answers) == (("support", "counter"), ("counter",))
    with pytest.raises(UserError, match="lists row 5"):
        read(path, split="train", split_file=write("other.json", {"train": [5]}))


def test_webqsp_hides_its_topic_entity(write):
    row = {
        "question": "q",
        "answer": ["B"],
        "q_entity": ["A"],
        "a_entity": ["B"],
        "graph": [["A", "r", "B"]] * 2,
    }
    path = write("webqsp.jsonl", [row, row | {"graph": []}])
    (question, gold), (empty, _) = read(path)
    assert (len(question.graph.edges), question.entities, gold.entities) == (1, None, ("A",))
    assert not any(node.linked or node.score for node in question.graph.nodes)
    assert empty.graph.edges == ()
    assert open_questions(path).adapter.scorer == "webqsp"


@pytest.mark.parametrize(
    "options", [{"split": "test"}, {"subset": "rc"}, {"scene_graphs": "s.json"}, {"limit": 0}]
)
def test_an_option_that_cannot_apply_is_refused(write, options):
    path = write("q.jsonl", [{"question": "q"}])
    with pytest.raises(UserError, match=f"--{next(iter(options)).replace('_', '-')}"):
        read(path, **options)


def test_passages_and_entities_added_to_any_data_set_are_kept(write):
    choices = [{"label": "A", "text": "bank"}]
    row = {"question": {"stem": "Where?", "choices": choices}, "passages": ["Here."], "entities": ["door"]}
    [(question, _)] = read(write("q.jsonl", [row]))
    assert (question.passages[0].text, question.entities[0].id, question.choices) == (
        "Here.",
        "door",
        ("bank",),
    )
