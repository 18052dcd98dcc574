"""examples/ray_embeddings.py on a local cluster. It runs only when named, as it needs Ray."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet
import pytest
import ray
from text_models import prose

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
sys.path.append(str(EXAMPLES))
import ray_embeddings as example  # noqa: E402

TEXTS = sorted(set(prose()))[:300]


@pytest.fixture(scope="module")
def cluster():
    os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
    paths = os.pathsep.join([os.environ["PYTHONPATH"], str(EXAMPLES)])
    started = ray.init(
        address="local",
        num_cpus=4,
        include_dashboard=False,
        runtime_env={"env_vars": {"PYTHONPATH": paths}},
    )
    yield started.address_info["address"]
    ray.shutdown()


def assert_as_one_process(rows):
    rows = sorted(rows, key=lambda row: row["text"])
    assert [row["text"] for row in rows] == TEXTS
    session, tokenizer = example.load(1)
    alone = [example.embed(session, tokenizer, [text])[0] for text in TEXTS]
    np.testing.assert_allclose([row["embedding"] for row in rows], alone, atol=1e-5)


def test_the_command_gives_the_embeddings_of_one_process(cluster, tmp_path):
    (tmp_path / "texts.txt").write_text("\r\n".join(TEXTS), "utf-8-sig")
    command = [sys.executable, example.__file__, "texts.txt", tmp_path / "out", "--workers=2"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | {"RAY_ADDRESS": cluster}, check=True)
    rows = ray.data.read_parquet(str(tmp_path / "out")).take_all()
    assert pyarrow.parquet.read_schema(next(tmp_path.glob("out/*"))).names == ["text", "embedding"]
    assert_as_one_process(rows)


def test_a_killed_worker_loses_nothing(cluster, tmp_path):
    mark, doomed = tmp_path / "killed", TEXTS[100]

    class Mortal(example.Embed):
        def __call__(self, batch):
            if doomed in batch["text"] and not mark.exists():
                mark.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return super().__call__(batch)

    texts = ray.data.from_items([{"text": text} for text in TEXTS], override_num_blocks=8)
    assert_as_one_process(example.with_embeddings(texts, 2, 1, Mortal).take_all())
    assert mark.exists()
