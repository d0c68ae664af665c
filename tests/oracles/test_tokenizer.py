import json
import random

import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from probe import probe
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, processors, trainers
from tokenizers.pre_tokenizers import ByteLevel, Digits, Sequence, Split

TEXTS = [
    "",
    "The rack's 72 GPUs don't sleep; THEY'LL draw 132,000.5 W.\r\n\r\n  \tIndented(code) = x**2 \n",
    "Crème brûlée, naïve façade, Ångström, e\u0301 o\u0323\u0302 o\u0302\u0323 \u212b İstanbul straße ſ'ſ",
    "東京は日本の首都です。カタカナ、中文分词 12345 한국어 \u1112\u1161\u11ab ﬁ ①²½ ٣٤ Ⅷ",
    "😀 👩‍👩‍👧‍👦 🇯🇵 ❤️ 👍🏽 привет мир مرحبا हिन्दी ไทย",
    "<|im_start|>user\nhi<|im_end|><|endoftext|> <|im_ <s><s>> a  <mask>  b <caf\u00e9> <cafe\u0301>",
    " \u00a0\u2003\u3000\u180e\u0085\u2028\x0b\x0c\x1c\ufeff\u200b a\x00\x04\x7f  ",
]
LONG_TEXTS = [
    "a" * 200_000,
    " " * 200_000 + "x",
    "東京" * 50_000,
    "7" * 100_000,
    "a" + "\u0301\u0323" * 50_000,
]

LLAMA_3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
DEEPSEEK_V3 = [
    r"\p{N}{1,3}",
    "[一-龥\u3040-ゟ゠-ヿ]+",
    r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+"""
    r"| ?[\p{P}\p{S}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+",
]
BYTES = ByteLevel(add_prefix_space=False, use_regex=False)
PRE_TOKENIZERS = {
    "llama3": [Split(Regex(LLAMA_3), "isolated"), BYTES],
    "qwen": [Split(Regex(LLAMA_3.replace("{1,3}", "")), "isolated"), BYTES],
    "deepseek": [*(Split(Regex(pattern), "isolated") for pattern in DEEPSEEK_V3), BYTES],
    "inverted": [Split(Regex(LLAMA_3), "removed", invert=True), BYTES],
    "rarities": [Split(".", "removed"), Split(Regex(r"e*|\t$"), "isolated"), Digits(), ByteLevel()],
}


def shuffled_texts(seed, count):
    """Scraps of TEXTS, joined at random."""
    draw, whole = random.Random(seed), "".join(TEXTS)
    scraps = [whole[start : start + length] for start in range(len(whole)) for length in (1, 1, 3, 14)]
    return ["".join(draw.choices(scraps, k=draw.randint(1, 20))) for _ in range(count)]


def train(kind, path):
    rare = kind == "rarities"
    options = {"unk_token": "<s>", "fuse_unk": True} if rare else {}
    tokenizer = Tokenizer(models.BPE(ignore_merges=kind == "llama3", **options))
    tokenizer.normalizer = normalizers.NFC() if kind == "qwen" else normalizers.Sequence([])
    tokenizer.pre_tokenizer = Sequence(PRE_TOKENIZERS[kind])
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=1500,
        special_tokens=["<s>", "<|im_end|>"],
        initial_alphabet=[] if rare else ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(TEXTS[:4] if rare else shuffled_texts(0, 500), trainer)
    tokenizer.add_tokens(["<s>>", AddedToken("<mask>", lstrip=True, rstrip=True)])
    if kind == "qwen":
        tokenizer.add_tokens([AddedToken("<cafe\u0301>", normalized=True)])
    if kind in ("llama3", "rarities"):
        template = "<s> $A <|im_end|>" if rare else "<s> $A"
        frame = processors.TemplateProcessing(template, special_tokens=[("<s>", 0), ("<|im_end|>", 1)])
        tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), frame])
    file = json.loads(tokenizer.to_str())
    if kind == "llama3":
        # Leaves words that only ignore_merges can reach.
        del file["model"]["merges"][600:]
    path.write_text(json.dumps(file))
    return str(path)


@pytest.fixture(
    scope="module", params=["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2", *PRE_TOKENIZERS]
)
def path(request, tmp_path_factory):
    if request.param in PRE_TOKENIZERS:
        return train(request.param, tmp_path_factory.mktemp("trained") / "tokenizer.json")
    return hf_hub_download(request.param, "tokenizer.json")


def check_ids(path, texts):
    oracle = Tokenizer.from_file(path)
    lines = probe("tokenize", path, data=b"\xff".join(texts)).splitlines()
    for text, line in zip(texts, lines, strict=True):
        expected = oracle.encode(text.decode(errors="replace")).ids
        assert np.array_equal(list(map(int, line.split())), expected), text[:300]


def test_ids_equal_tokenizers(path):
    check_ids(path, [text.encode() for text in TEXTS + shuffled_texts(1, 2000)])


def test_long_words(path):
    check_ids(path, [text.encode() for text in LONG_TEXTS])


def test_invalid_utf8_is_replaced_as_in_python(path):
    draw = random.Random(2)
    edges = b"a \x80\x8f\x90\x9f\xa0\xbf\xc0\xc3\xe0\xe6\xed\xf4\xf5"
    check_ids(path, [bytes(draw.choices(edges, k=12)) for _ in range(500)])
    check_ids(path, [b"\xf0\x9f\x98", b"\xf0\x8f\x80\x80", "café".encode("latin-1")])


@pytest.mark.parametrize("keep_special", [False, True])
def test_text_equals_tokenizers(path, keep_special):
    oracle = Tokenizer.from_file(path)
    # tokenizers garbles an added token outside ASCII by reading it in the byte-level alphabet.
    garbled = {
        index for index, token in oracle.get_added_tokens_decoder().items() if not token.content.isascii()
    }
    drawn = random.Random(3).choices(range(oracle.get_vocab_size() + 9), k=5000)
    ids = [index for index in oracle.encode("".join(TEXTS)).ids + drawn if index not in garbled]
    ours = probe("detokenize", path, *["keep_special"] * keep_special, data=np.int32(ids).tobytes())
    assert ours.decode() == oracle.decode(ids, skip_special_tokens=not keep_special)
