"""Write MetaQA's questions in other words, to check that a model has not just learned its templates.

    python -m benchmarks.reword 1hop-test.jsonl reworded.jsonl

The wordings are model-written. Nothing was trained or tuned on them.
"""

import json
import random
import sys
from pathlib import Path
from typing import Any

from fid_kg.folders import write_jsonl

WORDINGS = {
    "movie_to_director": [
        "Who was in the director's chair for {}?",
        "Name the filmmaker behind {}.",
        "By whom was {} directed?",
    ],
    "movie_to_writer": [
        "Who penned {}?",
        "Who gets the screenplay credit on {}?",
        "Tell me who authored the script of {}.",
    ],
    "movie_to_actor": ["Who is in the cast of {}?", "Name a performer from {}.", "Who had a role in {}?"],
    "movie_to_year": [
        "When did {} come out?",
        "In what year did {} reach cinemas?",
        "Give me the premiere year of {}.",
    ],
    "movie_to_genre": [
        "How would {} be classified by genre?",
        "Which category does {} belong to?",
        "What style of picture is {}?",
    ],
    "movie_to_language": [
        "Which tongue is spoken in {}?",
        "What do they speak in {}?",
        "In which language was {} shot?",
    ],
    "movie_to_tags": ["Which keywords go with {}?", "What has {} been tagged with?", "List a theme of {}."],
    "movie_to_imdbrating": ["How highly is {} rated?", "What score did viewers give {}?"],
    "movie_to_imdbvotes": ["How many people voted on {}?", "How well known is {}, going by votes?"],
    "director_to_movie": [
        "Name a picture that {} helmed.",
        "What has {} made as a director?",
        "Which titles credit {} with directing?",
    ],
    "writer_to_movie": [
        "Which screenplays are by {}?",
        "Name a picture that {} penned.",
        "What has {} scripted?",
    ],
    "actor_to_movie": [
        "Where can I see {} perform?",
        "Name a picture with {} in the cast.",
        "In what did {} have a role?",
    ],
    "tag_to_movie": [
        "Name a picture tagged {}.",
        "Which titles have the keyword {}?",
        "Find me something on the theme of {}.",
    ],
}
# A longer question is put together from a phrase for its films and a question about them.
FILMS = {
    "actor_to_movie": ["the titles with {} in the cast", "the pictures in which {} had a role"],
    "director_to_movie": ["the pictures that {} helmed", "{}'s work as a director"],
    "writer_to_movie": ["the pictures that {} penned", "the titles with a screenplay by {}"],
    "movie_to_actor_to_movie": [
        "other pictures with the cast of {}",
        "the other titles in which performers from {} had a role",
    ],
    "movie_to_director_to_movie": [
        "other pictures by the filmmaker behind {}",
        "the other titles that {}'s director helmed",
    ],
    "movie_to_writer_to_movie": [
        "other pictures by whoever penned {}",
        "the other titles that {}'s screenwriter scripted",
    ],
}


def reworded(row: dict[str, Any], rng: random.Random) -> str:
    kind, subject = row["type"], row["gold_entities"][0]
    if kind in WORDINGS:
        return rng.choice(WORDINGS[kind]).format(subject)
    if kind in FILMS:
        return f"Name {rng.choice(FILMS[kind]).format(subject)}."
    films, _, asked = kind.rpartition("_to_")
    return rng.choice(WORDINGS[f"movie_to_{asked}"]).format(rng.choice(FILMS[films]).format(subject))


def main(questions: str, out: str) -> None:
    rng, rows = random.Random(0), list(map(json.loads, Path(questions).read_bytes().splitlines()))
    write_jsonl(out, (row | {"question": reworded(row, rng)} for row in rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
