"""A decoder of two layers with grouped heads, in each way that exporters spell attention."""

import numpy as np
from onnx_support import normal, parse

HEADS, GROUPS, WIDTH, WORDS, LAYERS, PLACES = 4, 2, 16, 40, 2, 2100
HIDDEN = HEADS * WIDTH

PROJECTIONS = """
    n@ = SimplifiedLayerNormalization<axis = -1, epsilon = 0.00001>(h@, gain)
    q@ = MatMul(n@, wq@)
    k@ = MatMul(n@, wk@)
    v@ = MatMul(n@, wv@)
"""
MASK = """
    first = Shape<start = 2, end = 3>(past_key0)
    count = Shape<start = 1>(input_ids)
    total = Add(first, count)
    start = Squeeze(first)
    end = Squeeze(total)
    keys = Range(zero, end, one)
    queries = Range(start, end, one)
    column = Unsqueeze(queries, ones)
    causal = LessOrEqual(keys, column)
    given = Cast<to = 9>(attention_mask)
    rows = Unsqueeze(given, middle)
    allowed = And(causal, rows)
"""


def split(name):
    return f"""
    {name}s@ = Reshape({name}@, by_head)
    {name}h@ = Transpose<perm = [0, 2, 1, 3]>({name}s@)
    """


def repeated(name, cache):
    return f"""
    present_{cache}@ = Concat<axis = -2>(past_{cache}@, {name}h@)
    {name}u@ = Unsqueeze(present_{cache}@, twos)
    {name}e@ = Expand({name}u@, by_group)
    {name}r@ = Reshape({name}e@, all_heads)
    """


SPELLINGS = {
    "spelled out": (
        MASK + "all_heads = Concat<axis = 0>(lead, total, width)",
        split("q") + split("k") + split("v") + repeated("k", "key") + repeated("v", "value") + """
        kt@ = Transpose<perm = [0, 1, 3, 2]>(kr@)
        s@ = MatMul(qh@, kt@)
        scaled@ = Mul(s@, scale)
        bias@ = Where(allowed, nothing, lowest)
        masked@ = Add(scaled@, bias@)
        p@ = Softmax(masked@)
        o@ = MatMul(p@, vr@)
        t@ = Transpose<perm = [0, 2, 1, 3]>(o@)
        a@ = Reshape(t@, by_token)
        """,
    ),
    "Attention": (
        MASK + "bias = Where(allowed, nothing, lowest)",
        f"""
        qr@ = RotaryEmbedding<num_heads = {HEADS}>(q@, cosines, sines, position_ids)
        kr@ = RotaryEmbedding<num_heads = {GROUPS}>(k@, cosines, sines, position_ids)
        a@, present_key@, present_value@ = Attention<q_num_heads = {HEADS},
            kv_num_heads = {GROUPS}>(qr@, kr@, v@, bias, past_key@, past_value@)
        """,
    ),
    "GroupQueryAttention": (
        """
        sums = ReduceSum<keepdims = 0>(attention_mask, ones)
        less = Sub(sums, ones)
        lasts = Cast<to = 6>(less)
        sizes = Shape(attention_mask)
        size = Gather(sizes, one)
        total = Cast<to = 6>(size)
        """,
        f"""
        a@, present_key@, present_value@ = com.microsoft.GroupQueryAttention<num_heads = {HEADS},
            kv_num_heads = {GROUPS}, do_rotary = 1>(q@, k@, v@, past_key@, past_value@, lasts,
            total, cosines, sines)
        """,
    ),
}  # fmt: skip
CACHES = [f"{kind}{layer}" for layer in range(LAYERS) for kind in ("key", "value")]


def decoder(spelling):
    preamble, attention = SPELLINGS[spelling]
    body = "h0 = Gather(embedding, input_ids)" + preamble
    angles = np.outer(np.arange(PLACES), 0.5 ** np.arange(WIDTH // 2))
    weights = {
        "embedding": normal(WORDS, HIDDEN),
        "head": normal(HIDDEN, WORDS),
        "gain": 1 + normal(HIDDEN) / 10,
        "cosines": np.cos(angles).astype(np.float32),
        "sines": np.sin(angles).astype(np.float32),
    }
    for layer in range(LAYERS):
        text = f"{PROJECTIONS}{attention}\n r@ = MatMul(a@, wo@)\n h{layer + 1} = Add(h@, r@)\n"
        body += text.replace("@", str(layer))
        for seed, (name, heads) in enumerate(
            zip("qkvo", [HEADS, GROUPS, GROUPS, HEADS], strict=True)
        ):
            weights[f"w{name}{layer}"] = normal(HIDDEN, heads * WIDTH, seed=4 * layer + seed) / 8
    pasts = ", ".join(f"float[B, {GROUPS}, P, {WIDTH}] past_{name}" for name in CACHES)
    presents = ", ".join(f"present_{name}" for name in CACHES)
    return parse(
        f"""g (int64[B, S] input_ids, int64[B, T] attention_mask, int64[B, S] position_ids, {pasts})
        => (logits, {presents}) {{ {body} logits = MatMul(h{LAYERS}, head) }}""",
        opset=23,
        **weights,
        **{"zero": 0, "one": 1, "ones": [1], "twos": [2], "middle": [1, 2], "width": [WIDTH]},
        **{"lead": [0, HEADS], "by_head": [0, 0, -1, WIDTH], "by_token": [0, 0, -1]},
        by_group=[1, 1, HEADS // GROUPS, 1, 1],
        scale=np.float32(WIDTH**-0.5),
        nothing=np.float32(0),
        lowest=np.finfo(np.float32).min,
    )


class Conversation:
    """The state of a generation. `run` takes the inputs, and gives the outputs in order."""

    def __init__(self, run, batch=1):
        self.run, self.mask = run, np.zeros((batch, 0), np.int64)
        self.cache = [np.zeros((batch, GROUPS, 0, WIDTH), np.float32) for _ in CACHES]

    def inputs(self, tokens, mask=None):
        mask = np.hstack([self.mask, np.ones_like(tokens) if mask is None else mask])
        places = np.maximum(mask.cumsum(1) - 1, 0)[:, -tokens.shape[1] :]
        pasts = {f"past_{name}": array for name, array in zip(CACHES, self.cache, strict=True)}
        return {"input_ids": tokens, "attention_mask": mask, "position_ids": places, **pasts}

    def feed(self, tokens, mask=None):
        """Returns the last token's logits."""
        inputs = self.inputs(tokens, mask)
        logits, *self.cache = self.run(inputs)
        self.mask = inputs["attention_mask"]
        return logits[:, -1]

    def generate(self, tokens, count, mask=None):
        """Returns each step's logits."""
        steps = [self.feed(tokens, mask)]
        while len(steps) < count:
            steps.append(self.feed(steps[-1].argmax(1)[:, None]))
        return steps
