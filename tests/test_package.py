"""The package as a whole: what importing it costs, and the demo."""

import json
import subprocess
import sys

import pytest

from fid_kg.cli.app import COMMANDS, main


def run_python(code):
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("module", ["entity_linking.aliases", "preprocess.questions", "fid_kg.index.build"])
def test_each_package_can_be_imported_first_and_without_torch(module):
    run_python(f"import sys, {module}; assert not {{'torch', 'spacy'}} & set(sys.modules)")


def test_no_help_text_loads_a_heavy_library():
    run_python(
        "import sys; from fid_kg.cli.app import main\n"
        f"for name in {list(COMMANDS)}: main([name, '--help'])\n"
        "assert not {'torch', 'spacy', 'numpy', 'pyarrow'} & set(sys.modules)"
    )


def test_the_reader_benchmark_runs_with_a_gpu_hosts_libraries_and_no_download():
    run_python(
        "import os, sys; os.environ['HF_HUB_OFFLINE'] = '1'\n"
        "sys.modules.update(dict.fromkeys('spacy rapidfuzz datasets wandb tantivy cyclopts'.split()))\n"
        "from benchmarks import reader_inference, reader_setup, reader_training\n"
        "reader_setup.SHAPES['tiny'] = {'d_model': 32, 'd_ff': 32, 'num_heads': 1, 'num_layers': 1}\n"
        "reader_inference.main(sizes=['tiny'], precisions=['fp32'], passages=[2])\n"
        "reader_training.main(sizes=['tiny'], precisions=['fp32'], passages=2, repeats=1)"
    )


def test_the_demo_runs_every_step_and_answers(tmp_path, capsys):
    main(["demo", "--out", str(tmp_path), "--max-steps", "3"])
    assert json.loads((tmp_path / "scores/metrics.json").read_bytes())["exact_match"] > 70
    assert "Los Angeles" in capsys.readouterr().out


def test_a_mistake_is_one_message(tmp_path):
    with pytest.raises(SystemExit, match=r"error: .*missing does not exist\. Expected prepared data"):
        main(["train", str(tmp_path / "missing"), "--out", str(tmp_path / "run")])


@pytest.mark.parametrize(("content", "problem"), [("max_steps: [", "bad.yaml"), ("- 1", "names and values")])
def test_a_malformed_config_is_one_message(tmp_path, content, problem):
    (tmp_path / "bad.yaml").write_text(content)
    with pytest.raises(SystemExit, match=problem):
        main(["train", "data", "--out", "run", "--config", str(tmp_path / "bad.yaml")])
