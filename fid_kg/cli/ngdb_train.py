"""`fid-kg ngdb train`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from fid_kg.config.audit import PrivacyConfig
from fid_kg.config.encoder import EncoderConfig, Name
from fid_kg.config.ngdb import HOLDOUT, Budget, PredictorConfig
from fid_kg.errors import UserError
from fid_kg.progress import result


def run(
    source: Path,
    /,
    *,
    out: Path,
    encoder: Literal["fuzzy", Name] = "fuzzy",
    holdout: float = HOLDOUT,
    types: Annotated[tuple[str, ...] | None, Parameter(group="Model", consume_multiple=True)] = None,
    label_smoothing: Annotated[float, Parameter(group="Model")] = EncoderConfig.label_smoothing,
    model: Annotated[PredictorConfig | None, Parameter(name="*", group="Model")] = None,
    budget: Annotated[Budget | None, Parameter(name="*", group="Training")] = None,
    privacy: Annotated[PrivacyConfig | None, Parameter(name="*", group="P-NGDB")] = None,
) -> None:
    """Train a model that predicts the answers a graph is missing. Run the same command again to resume.

    Parameters
    ----------
    source
        An index, sampled queries, a BetaE-layout folder, or a folder with train, valid and test.txt.
    out
        The run's folder, for `query --model` and `--predictor`.
    encoder
        fuzzy is a search over a link predictor. The others encode a whole query as vectors.
    holdout
        The share of an index's facts that is set aside: half to calibrate the model, half to test it.
    types
        The query types that an encoder trains on.
    label_smoothing
        For an encoder without --negatives, the share of each target that is spread over all entities.
    """
    model, privacy = model or PredictorConfig(), privacy or PrivacyConfig()
    config: PredictorConfig | EncoderConfig = model
    if encoder == "fuzzy" and (types or privacy.beta):
        raise UserError("--types and --beta are for the encoders. Add --encoder gqe, q2b or q2p.")
    if encoder != "fuzzy":
        if replace(model, dimension=None, negatives=None) != PredictorConfig():
            raise UserError(
                "An encoder has no --epochs, --regularisation or --relation-weight. Use --max-steps."
            )
        config = EncoderConfig(
            name=encoder,
            dimension=model.dimension,
            negatives=model.negatives,
            types=types,
            label_smoothing=label_smoothing,
        )
    from fid_kg.query.source import open_source

    facts = open_source(source, holdout)  # before torch, so that a wrong path fails at once
    if isinstance(config, EncoderConfig) and privacy.beta:
        from fid_kg.privacy.objective import train_private

        progress = train_private(source, out, privacy, config=config, budget=budget, holdout=holdout)
    else:
        from fid_kg.training.ngdb import train_ngdb

        progress = train_ngdb(facts, out, config, budget, holdout=holdout)
    best = "" if progress.best_score is None else f"; best dev MRR {progress.best_score:.1f}"
    result(f"{out}: {progress.step:,} steps in {progress.seconds:,.0f} s{best}")
