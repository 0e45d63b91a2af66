"""GQA, and the SceneGraphs benchmark that is cut from it."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from fid_kg.config.questions import QuestionsConfig
from fid_kg.records import Gold, Question
from preprocess.adapters.base import Adapter, row_id
from preprocess.adapters.scenes import SceneGraphs
from preprocess.passages import rank_passages
from preprocess.sources.row import Row
from preprocess.splits import Splits, graphqa_shuffle, graphqa_split


def _find_scene_graphs(questions: Path | None) -> Path | None:
    if questions is None:
        return None
    part = questions.name.partition("_")[0]
    name = f"{part}_sceneGraphs.json" if part in ("train", "val") else "sceneGraphs.json"
    return next(
        filter(Path.is_file, (questions.with_name(name), questions.parent / "sceneGraphs" / name)), None
    )


class GqaAdapter(Adapter):
    """`semantic`, `semanticStr`, `annotations` and `fullAnswer` give the answer away, and are never read."""

    scorer = "gqa"

    def __init__(self, path: Path | None, config: QuestionsConfig) -> None:
        super().__init__(path, config)
        scene_file = config.scene_graphs or _find_scene_graphs(path)
        self._scenes = SceneGraphs(scene_file) if scene_file else None
        self.side_files += [scene_file] if scene_file else []

    @staticmethod
    def recognises(row: Row) -> bool:
        return row.has("imageid")

    def parse(self, row: Row) -> tuple[Question, Gold]:
        text = row.required_text("question")
        types = row.child(row.get("types") if isinstance(row.get("types"), dict) else {})
        balanced = (row.text("isbalanced") or "yes").lower() in ("yes", "true", "1")
        extra = {"balanced": balanced, "semantic_type": types.text("semantic")}
        gold = Gold(row.texts("answer", "answers") or (), type=types.text("structural"), extra=extra)
        scene = self._scenes.get(row.required_text("imageid")) if self._scenes else None
        if scene is None:
            fix = f" in {self._scenes.path}." if self._scenes else ". Name the file with --scene-graphs."
            self.gaps[f"questions have no scene graph{fix} GQA publishes them for train and val only."] += 1
            return Question(text, row_id(row)), gold
        passages = (scene.overview(), *rank_passages(text, scene.object_passages()))
        return Question(text, row_id(row), passages, graph=scene.graph()), gold

    def splits(self, rows: Iterable[Row]) -> Splits:
        """By image, as G-Retriever splits SceneGraphs."""
        numbers = defaultdict(list)
        for row in rows:
            numbers[row.required_text("imageid")].append(row.number)
        parts = graphqa_split(graphqa_shuffle(list(numbers)))
        return {name: {n for image in images for n in numbers[image]} for name, images in parts.items()}
