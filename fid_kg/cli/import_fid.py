from pathlib import Path


def run(checkpoint: Path, /, *, out: Path, tokenizer: str = "google-t5/t5-small") -> None:
    """Convert a checkpoint of the original FiD code into a run.

    Parameters
    ----------
    checkpoint
        A folder with config.json and pytorch_model.bin.
    out
        The run's folder.
    tokenizer
        FiD saves none. All sizes of T5 share one.
    """
    from fid_kg.training.exchange import import_fid

    import_fid(checkpoint, out, tokenizer=tokenizer)
    print(f"Wrote {out}")
