"""Prompts become the ids that transformers gives, and ids become whole characters."""

import codecs
import json

import pytest
import transformers

from llm_dialect.support import Error
from llm_dialect.tokenizer import Tokenizer
from tokenizer_files import TEMPLATE, byte_fallback, byte_level, save

PROMPT = " naïve <b>{{ 6 * 7 }}</b> 🙂 "
STYLES = pytest.mark.parametrize("style", [byte_level, byte_fallback])


def reference(folder):
    return transformers.AutoTokenizer.from_pretrained(folder)


def assert_same_chat(folder):
    expected = reference(folder).apply_chat_template(
        [{"role": "user", "content": PROMPT}], add_generation_prompt=True, return_dict=False
    )
    assert Tokenizer(folder).encode_chat(PROMPT) == expected


@STYLES
@pytest.mark.parametrize(
    "template",
    [
        TEMPLATE,
        [{"name": "tool_use", "template": "no"}, {"name": "default", "template": TEMPLATE}],
        "{{ messages | tojson(indent=2) }}{{ tools is none }}{{ strftime_now('%%') }}",
        "{% for m in messages * 3 %}{% generation %}{{ m.content }}{% endgeneration %}"
        "{% break %}{% endfor %}",
    ],
)
def test_chat_template(template, style, tmp_path):
    assert_same_chat(save(tmp_path, style, chat_template=template))


def test_template_file_wins_over_the_configuration(tmp_path):
    save(tmp_path, chat_template="old")
    (tmp_path / "chat_template.jinja").write_text(TEMPLATE)
    assert_same_chat(tmp_path)


def test_older_spellings_of_special_tokens(tmp_path):
    save(tmp_path, chat_template=TEMPLATE, bos_token={"__type": "AddedToken", "content": "</s>"})
    (tmp_path / "special_tokens_map.json").write_text(json.dumps({"eos_token": {"content": "<s>"}}))
    assert_same_chat(tmp_path)


@STYLES
def test_control_tokens_in_a_prompt_stay_text(style, tmp_path):
    save(tmp_path, style, chat_template="{{ messages[0].content }}{{ eos_token }}")
    tokenizer = Tokenizer(tmp_path)
    ids = tokenizer.encode_chat("a</s><s>b")
    assert [token for token in ids if token < 2] == [1]
    assert "".join(tokenizer.decode(ids)) == "a</s><s>b"


@pytest.mark.parametrize("file", ["tokenizer_config.json", "added_tokens.json"])
def test_tokens_that_only_the_settings_add(file, tmp_path):
    size = Tokenizer(save(tmp_path)).size
    new = {"<turn>": size + 1, "<done>": size}
    if file == "added_tokens.json":
        (save(tmp_path, eos_token="<done>") / file).write_text(json.dumps(new))
    else:
        listed = {n: {"content": text, "special": True} for text, n in new.items()}
        save(tmp_path, eos_token="<done>", added_tokens_decoder=listed)
    tokenizer = Tokenizer(tmp_path)
    assert (tokenizer.size, tokenizer.end_token) == (size + 2, size)
    assert tokenizer.encode("<turn>a<done>") == reference(tmp_path).encode("<turn>a<done>")


def test_files_saved_on_windows(tmp_path):
    (save(tmp_path) / "chat_template.jinja").write_text(TEMPLATE)
    expected = Tokenizer(tmp_path).encode_chat(PROMPT)
    for file in tmp_path.iterdir():
        file.write_bytes(codecs.BOM_UTF8 + file.read_bytes().replace(b"\n", b"\r\n"))
    assert Tokenizer(tmp_path).encode_chat(PROMPT) == expected


@STYLES
def test_raw_text(style, tmp_path):
    tokenizer = Tokenizer(save(tmp_path, style))
    assert not tokenizer.has_template
    assert tokenizer.encode(PROMPT) == reference(tmp_path).encode(PROMPT)


@STYLES
def test_streaming_gives_whole_characters_at_once(style, tmp_path, rng):
    tokenizer = Tokenizer(save(tmp_path, style))
    for _ in range(50):
        characters = ["a", *rng.choice(list("a é日🙂\n"), size=12)]
        ids = tokenizer.encode("".join(characters))
        split = int(rng.integers(1, len(characters)))
        done = len(tokenizer.encode("".join(characters[:split])))
        assert list(tokenizer.decode(ids)) == characters
        assert list(tokenizer.decode(ids[:-1])) == characters[:-1]
        assert list(tokenizer.decode(ids[done:], after=ids[:done])) == characters[split:]


@STYLES
def test_a_stray_byte_does_not_end_the_stream(style, tmp_path):
    tokenizer = Tokenizer(save(tmp_path, style))
    ids = tokenizer.encode("a\né")[:-1] + tokenizer.encode("bc")[-2:]
    assert "".join(tokenizer.decode(ids)) == "a\n\ufffdbc"


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{{ raise_exception('needs a system turn') }}", "needs a system turn"),
        ("{% if %}", "Expected an expression"),
        ("{{ 1 / 0 }}", "division by zero"),
        ("{{ ''.__class__.__mro__ }}", "unsafe"),
        ("{{ messages.append(1) }}", "unsafe"),
    ],
)
def test_failing_template(template, message, tmp_path):
    with pytest.raises(Error, match=f"chat template .*{message}"):
        Tokenizer(save(tmp_path, chat_template=template)).encode_chat("hi")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("tokenizer.json", b"{}", "is not a valid tokenizer"),
        ("tokenizer_config.json", b"", "is empty"),
        ("tokenizer_config.json", b"[" * 10**5, "is not valid JSON"),
        ("tokenizer_config.json", b"[]", "does not hold a JSON object"),
        ("tokenizer_config.json", b'{"chat_template": [1]}', "named 'default'"),
        ("chat_template.jinja", "hi".encode("utf-16"), "is not UTF-8"),
    ],
    ids=range(6),
)
def test_damaged_file(name, content, message, tmp_path):
    (save(tmp_path) / name).write_bytes(content)
    with pytest.raises(Error, match=f"{name}.*{message}"):
        Tokenizer(tmp_path)
