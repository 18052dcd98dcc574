"""examples/chat.py and `portml bench --generate`, on a tiny decoder."""

import json
import subprocess
import sys

import numpy as np
import pytest
from onnx_support import normal, parse, reference_session, save
from tokenizers import Tokenizer, models, pre_tokenizers

WORDS = ["<|im_start|>", "<|im_end|>", "?", "system", "user", "assistant", *"abcdefghij"]
HALVES = ("key", "value")


def decoder(folder, like_genai=False):
    """One layer of two heads. genai's builder leaves out the positions and the heads' width."""
    width = "W" if like_genai else 4
    pasts = ", ".join(f'float[B,2,P,{width}] "past_key_values.0.{half}"' for half in HALVES)
    positions = "" if like_genai else "int64[B,S] position_ids,"
    placed = "x = Identity(words)"
    if not like_genai:
        placed = "places = Gather(position_table, position_ids) x = Add(words, places)"
    text = f"""g (int64[B,S] input_ids, int64[B,T] attention_mask, {positions} {pasts})
        => (logits, "present.0.key", "present.0.value") {{
        words = Gather(word_table, input_ids)
        {placed}
        q = MatMul(x, wq) k = MatMul(x, wk) v = MatMul(x, wv)
        seen = Cast<to = 9>(attention_mask)
        lifted = Unsqueeze(seen, middle)
        length = Shape<start = 1>(input_ids)
        rows = Concat<axis = 0>(length, one)
        mask = Expand(lifted, rows)
        a, "present.0.key", "present.0.value" = Attention<is_causal = 1, q_num_heads = 2,
            kv_num_heads = 2>(q, k, v, mask, "past_key_values.0.key", "past_key_values.0.value")
        sum = Add(a, x)
        y = Sin(sum)
        logits = MatMul(y, head)
    }}"""
    sizes = {"word_table": (len(WORDS), 8), "position_table": (400, 8), "head": (8, len(WORDS))}
    sizes |= dict.fromkeys(["wq", "wk", "wv"], (8, 8))
    weights = {name: normal(*size, seed=seed) for seed, (name, size) in enumerate(sizes.items(), 3)}
    (folder / "genai_config.json").write_text('{"model": {"decoder": {"head_size": 4}}}')
    return save(folder, parse(text, 23, middle=[1, 2], one=[1], **weights))


def next_token(reference, tokens):
    """From the whole conversation, with no cache."""
    known = {f"past_key_values.0.{half}": np.zeros((1, 2, 0, 4), np.float32) for half in HALVES}
    known["input_ids"] = np.array([tokens])
    known["attention_mask"] = np.ones((1, len(tokens)), np.int64)
    known["position_ids"] = np.arange(len(tokens))[None]
    inputs = {port.name: known[port.name] for port in reference.get_inputs()}
    return int(reference.run(None, inputs)[0][0, -1].argmax())


@pytest.mark.parametrize("like_genai", [False, True])
def test_chat_keeps_the_conversation(root, provider, tmp_path, like_genai):
    reference = reference_session(decoder(tmp_path, like_genai))
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(WORDS)}, "?"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.add_tokens(WORDS[:2])
    tokenizer.save(str(tmp_path / "tokenizer.json"))

    messages, replies = ["a b c", "j", "d e f g h"], []
    system = "You are a helpful AI assistant named SmolLM, trained by Hugging Face"
    tokens = tokenizer.encode(f"<|im_start|>system {system}").ids
    for message in messages:
        turn = f"<|im_end|> <|im_start|>user {message}<|im_end|> <|im_start|>assistant"
        tokens += tokenizer.encode(turn).ids
        start = len(tokens)
        while len(tokens) < start + 8 and (token := next_token(reference, tokens)) != 1:
            tokens.append(token)
        replies.append(tokenizer.decode(tokens[start:]))
    assert len(set(replies)) > 1, "the test needs replies that depend on the conversation"

    command = [sys.executable, root / "examples/chat.py", tmp_path, "--provider", provider]
    printed = subprocess.check_output(
        [*command, "--max-tokens", "8"],
        input="\n".join(messages),
        text=True,
    )
    assert printed.splitlines() == replies


def test_bench_generates(portml, provider, tmp_path):
    words = ["bench", decoder(tmp_path), "--provider", provider, "--runs=2", "--warmup=0"]
    words += ["--prompt=250", "--generate=20", "--dim=B=2"]
    report = json.loads(portml(*words, "--json", "--profile").stdout)
    assert report["inputs"] == {"input_ids": "int64[2,250]"}
    assert 0 < report["first_token_ms"] < report["median_ms"]
    assert report["tokens_per_second"] > 0
    assert 2 <= report["compilations"] <= 12
    heads = [step for step in report["profile"] if "logits" in step["nodes"]]
    assert sum(step["calls"] for step in heads) >= 21
    assert "a second" in portml(*words).stdout


def test_generated_tokens_take_the_next_positions(portml, tmp_path):
    words = ["bench", decoder(tmp_path), "--provider=cpu", "--runs=1", "--warmup=0", "--prompt=390"]
    portml(*words, "--generate=10")
    assert "400" in portml(*words, "--generate=11", status=1).stderr


def test_only_decoders_generate(portml, root):
    words = ["bench", root / "examples/digits/digits.onnx"]
    assert "input_ids" in portml(*words, "--generate=4", status=3).stderr
    assert "needs --generate" in portml(*words, "--prompt=4", status=2).stderr
