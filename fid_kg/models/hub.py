"""A model's files, found without transformers, and without a request to the hub once they are cached."""

from pathlib import Path

from fid_kg.errors import UserError


def fetch(model: str, option: str, *files: str) -> Path:
    """The folder of the model that `option` names. It is downloaded if the cache lacks any of its files."""
    if Path(model).is_dir():
        if not Path(model, "config.json").exists():
            raise UserError(f"{model} holds no model: it has no config.json. Check {option}.")
        return Path(model)
    if cached := local_folder(model, "config.json", "model.safetensors", *files):
        return cached
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(model, allow_patterns=["*.json", "*.txt", "*.model", "*.safetensors"]))
    except Exception as error:  # the hub raises a different type for each way to fail
        reason = str(error).strip().splitlines()[0]
        raise UserError(
            f"Cannot load {model!r}: {reason} Give {option} a folder, or the name of a model on the hub."
        ) from error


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
