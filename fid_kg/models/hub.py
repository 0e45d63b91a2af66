"""Finding a model on this machine, without transformers and without a request to the hub."""

from pathlib import Path


def local_folder(model: str, *files: str) -> Path | None:
    """The model's own folder, or its folder in the hub's cache, if that holds all of these files."""
    folder = Path(model)
    if not folder.is_dir():
        from huggingface_hub import try_to_load_from_cache

        try:
            cached = try_to_load_from_cache(model, files[0])
        except ValueError:  # not a name that the hub could have
            return None
        if not isinstance(cached, str):
            return None
        folder = Path(cached).parent
    return folder if all((folder / name).is_file() for name in files) else None
