"""Make a reader from a stock model or from a run. Loading never runs a checkpoint's code."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file

from fid_kg.config.reader import InferenceConfig, ReaderConfig
from fid_kg.errors import UserError
from fid_kg.folders import checkpoint_folder, kind_of
from fid_kg.models.device import default_device, resolve_precision
from fid_kg.models.fid import FidReader
from fid_kg.models.reader import ADDED_WEIGHTS, BASE_FOLDER, CONFIG_FILE, Reader
from fid_kg.models.t5.ops import compile_formulas

_T5_TYPES = ("t5", "mt5")


def is_run(model: str) -> bool:
    """Any other folder of ours counts too, so that opening it says what it is."""
    return kind_of(model) not in (None, "export")


def stock_config(model: str) -> Any:
    from transformers import AutoConfig

    if Path(model).exists() and not (Path(model) / "config.json").is_file():
        raise UserError(f"{model} is neither a run nor a Hugging Face model: it has no config.json.")
    try:
        return AutoConfig.from_pretrained(model, trust_remote_code=False)
    except (OSError, ValueError) as error:
        reason = str(error).splitlines()[0]
        raise UserError(
            f"Cannot load the model {model!r}: no such run or folder, and the hub says: {reason}"
        ) from None


def load_stock(model: str, dtype: torch.dtype = torch.float32) -> tuple[Any, Any]:
    """A language model and its tokenizer. Weights that the checkpoint lacks are an error, never random."""
    from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoTokenizer
    from transformers.utils import logging

    logging.disable_progress_bar()
    verbosity = logging.get_verbosity()
    config = stock_config(model)
    loader = AutoModelForSeq2SeqLM if config.is_encoder_decoder else AutoModelForCausalLM
    logging.set_verbosity_error()  # it warns of every Flan-T5's untied weights; we check the report ourselves
    try:
        stock, report = loader.from_pretrained(
            model, dtype=dtype, output_loading_info=True, trust_remote_code=False
        )
    except ValueError as error:
        raise UserError(f"{model} is not a model that writes text: {str(error).splitlines()[0]}") from None
    finally:
        logging.set_verbosity(verbosity)
    if missing := sorted(report["missing_keys"]):
        is_fid = any(key.startswith("encoder.encoder.") for key in report["unexpected_keys"])
        advice = (
            " It comes from the original FiD code: convert it with `fid-kg import-fid`." if is_fid else ""
        )
        raise UserError(f"{model} lacks {len(missing)} weights, such as {missing[0]}.{advice}")
    return stock, AutoTokenizer.from_pretrained(model, trust_remote_code=False)


def build_reader(config: ReaderConfig, dtype: torch.dtype, *, weights_from: str | None = None) -> Reader:
    """A reader whose added weights are new."""
    source = weights_from or config.model
    if config.reader == "fid" and (found := stock_config(source).model_type) not in _T5_TYPES:
        raise UserError(
            f"The fid reader needs a T5, Flan-T5 or mT5, and {source} is a {found}. Use --reader prompt."
        )
    is_trained = config.effective_tuning == "full"
    stock, tokenizer = load_stock(source, torch.float32 if config.reader == "fid" or is_trained else dtype)
    stock.requires_grad_(is_trained)
    if config.effective_tuning == "lora":
        _add_lora(stock, config.lora_rank)
    if config.reader == "fid":
        return FidReader(config, stock, tokenizer, dtype)
    from fid_kg.models.prompt import PromptReader

    return PromptReader(config, stock, tokenizer, dtype)


def _add_lora(stock: Any, rank: int) -> None:
    from peft import LoraConfig, inject_adapter_in_model
    from peft.utils import TRANSFORMERS_MODELS_TO_LORA_TARGET_MODULES_MAPPING as QUERY_AND_VALUE

    targets = QUERY_AND_VALUE.get(stock.config.model_type, "all-linear")
    inject_adapter_in_model(LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=targets), stock)
    for parameter in stock.parameters():
        if parameter.requires_grad:
            parameter.data = parameter.data.float()


def saved_config(checkpoint: Path) -> ReaderConfig:
    return ReaderConfig(**json.loads((checkpoint / CONFIG_FILE).read_bytes()))


def load_checkpoint(checkpoint: Path, dtype: torch.dtype, config: ReaderConfig | None = None) -> Reader:
    """With `config`, the start of a new run: added weights that the checkpoint lacks are new."""
    base = checkpoint / BASE_FOLDER
    reader = build_reader(
        config or saved_config(checkpoint), dtype, weights_from=str(base) if base.exists() else None
    )
    added = load_file(checkpoint / ADDED_WEIGHTS)
    expected = {name: value.shape for name, value in reader.state_dict().items() if reader.is_added(name)}
    unfit = [name for name, value in added.items() if expected.get(name) != value.shape]
    if config is None:
        unfit += [name for name in expected if name not in added]
    if unfit:
        raise UserError(
            f"The weight {unfit[0]} does not fit the checkpoint {checkpoint}. "
            f"Use the settings in its {CONFIG_FILE}."
        )
    reader.load_state_dict(added, strict=False)
    return reader


def load_for_inference(options: InferenceConfig, device: torch.device | None = None) -> Reader:
    device = device or default_device()
    dtype = resolve_precision(options.precision, device)
    if is_run(options.model):
        reader = load_checkpoint(checkpoint_folder(options.model, "run", options.checkpoint), dtype)
        if options.reader not in (None, reader.config.reader):
            raise UserError(f"{options.model} is a {reader.config.reader} reader. Leave out --reader.")
    else:
        name = options.reader or ("fid" if stock_config(options.model).model_type in _T5_TYPES else "prompt")
        reader = build_reader(
            ReaderConfig(model=options.model, reader=name, graph="text", tuning="frozen"), dtype
        )
    if options.graph not in (
        None,
        "shuffled",
    ):  # a shuffled graph comes in by the ways the reader already has
        reader.config = replace(reader.config, graph=options.graph)
    if reader.config.has_graph_tokens and reader.graph_encoder is None:
        raise UserError(
            f"--graph {options.graph} needs a trained graph encoder, and {options.model} has none. "
            "Use --graph text, or train with graph tokens."
        )
    if options.compile and device.type == "cuda":
        compile_formulas()
    reader.to(device).freeze()
    return reader
