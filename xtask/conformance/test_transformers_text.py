"""`tallow tokens convert --tokenizer` gives the ids and the chat masks of transformers."""

import gzip
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from finetune import model_folder
from harness import DEBUG, Scratch, tallow
from tokenizers import Regex, normalizers, pre_tokenizers, processors
from transformers import AutoTokenizer, PreTrainedTokenizerFast

TEXTS = [
    "Steps:\n\n1. Mix  250 g of flour.\n2. It's done, isn't it?  ",
    "  Grüße, 世界 🙂 cafe\u0301 x² ½\r\n\tdef f(x):\n        return x\x04\x00",
    "<|im_end|> stands within, and {{ this }} is no template",
    "",
    *(Path(__file__).parents[2] / "docs/reference/tokens.md").read_text().split("\n## "),
]


def chat(*contents, system=None):
    turns = [{"role": ("user", "assistant")[turn % 2], "content": text} for turn, text in enumerate(contents)]
    return {"messages": [{"role": "system", "content": system}] * bool(system) + turns}


CHATS = [
    chat("Say yes", "yes", "yes", "yes"),
    chat(TEXTS[0], TEXTS[1], TEXTS[2], TEXTS[0], system="Be brief."),
    chat("Nothing?", "", "A new line?", "\nHere. ", "And no answer?"),
    chat(*TEXTS[4:8]),
]
ARGUMENTS = {"town": "Zürich <\"'>", "days": 2, "margin": 1e-05, "far": 1e16, "more": [True, None, {}, []]}
WITH_TOOLS = {
    "tools": [{"type": "function", "function": {"name": "weather", "parameters": ARGUMENTS}}],
    "messages": [
        {"role": "user", "content": "Rain?"},
        {"role": "assistant", "content": None, "tool_calls": [{"name": "weather", "arguments": ARGUMENTS}]},
        {"role": "tool", "content": "dry"},
        {"role": "assistant", "content": "No."},
    ],
}

# In these, « and » stand around an answer and its end of turn. Tallow gets each with and without those marks.
LLAMA_3 = """{{- bos_token }}
{%- if messages[0]['role'] == 'system' %}
    {%- set system = messages[0]['content'] | trim %}
    {%- set messages = messages[1:] %}
{%- endif %}
{{- '<|start_header_id|>system<|end_header_id|>\\n\\nYear: ' + strftime_now('%Y') + '\\n\\n' }}
{%- if tools is not none %}
    {%- for tool in tools %}{{ tool | tojson(indent=4) }}{% endfor %}
{%- endif %}
{{- system | default('') + '<|eot_id|>' }}
{%- for message in messages %}
    {{- '<|start_header_id|>' + message.role + '<|end_header_id|>\\n\\n' }}
    {%- if 'tool_calls' in message %}
        «{{- message.tool_calls[0] | tojson(sort_keys=true, ensure_ascii=true) + '<|eot_id|>' }}»
    {%- elif message.role == 'assistant' %}
        «{{- message.content | trim + '<|eot_id|>' }}»
    {%- else %}
        {{- message.content | trim + '<|eot_id|>' }}
    {%- endif %}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|start_header_id|>assistant<|end_header_id|>\\n\\n' }}{% endif %}
"""
QWEN_2 = """{% if tools is iterable and tools | length > 0 %}
<|im_start|>system
  {% for tool in tools %}
{{ tool | tojson }}{{ tool.function.parameters.more }}
  {% endfor %}
<|im_end|>
{% endif %}
{% for message in messages %}
  {% if message.role.startswith('assist') %}
<|im_start|>assistant
«{{ message.content }}{% for call in message.tool_calls %}<tool_call>
{{ call | tojson(separators=(',', ':')) }}
</tool_call>{% endfor %}<|im_end|>»{{ '\\n' }}
  {%- else %}
<|im_start|>{{ message.role }}
{{ message.content.rstrip('\\n') }}<|im_end|>
  {% endif %}
{% endfor %}
{% if add_generation_prompt %}
<|im_start|>assistant
{% endif %}
"""
# The system's message goes into the last question, so an earlier turn changes as the chat grows.
MISTRAL = """{%- set turns = messages | rejectattr('role', 'equalto', 'system') | list %}
{%- set last = namespace(question=0) %}
{%- for turn in turns %}{% if turn.role == 'user' %}{% set last.question = loop.index0 %}{% endif %}{% endfor %}
{{- bos_token }}
{%- for turn in turns %}
    {%- if (turn.role == 'user') != (loop.index0 % 2 == 0) %}
        {{- raise_exception('Roles must alternate') }}
    {%- elif turn.role == 'assistant' %}
        {{- ' ' }}«{{ turn.content | trim + eos_token }}»
    {%- elif loop.index0 == last.question and messages[0].role == 'system' %}
        {{- '[INST] ' + messages[0].content + '\\n\\n' + turn.content + '[/INST]' }}
    {%- else %}
        {{- '[INST] ' + turn.content + '[/INST]' }}
    {%- endif %}
{%- endfor %}
"""
WORDS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|%s| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"


def marked(template):
    return template.replace("«", "{% generation %}").replace("»", "{% endgeneration %}")


def unmarked(template):
    return template.replace("«", "{% if true %}").replace("»", "{% endif %}")


def split_by(pattern):
    split = pre_tokenizers.Split(Regex(pattern), "isolated")
    return pre_tokenizers.Sequence([split, pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)])


class Text(Scratch):
    def convert(self, source, tokenizer, *flags):
        """The ids of each document, and the mask of each."""
        arguments = source, "--out", self.dir / "out", "--tokenizer", tokenizer, *flags
        [summary] = tallow("tokens", "convert", *arguments, program=DEBUG / "tallow")
        ends = np.fromfile(self.dir / "out.idx", np.int32, summary["documents"], offset=34).cumsum()
        ids = np.fromfile(self.dir / "out.bin", np.uint16)
        loss = self.dir / "out.bin.loss"
        mask = np.fromfile(loss, np.uint8) if loss.exists() else np.ones_like(ids)
        self.assertEqual((summary["tokens"], summary["loss_tokens"]), (len(ids), mask.sum()))
        return [[part.tolist() for part in np.split(array, ends[:-1])] for array in (ids, mask)]

    def lines(self, rows):
        path = self.dir / "in.jsonl.gz"
        path.write_bytes(gzip.compress("".join(json.dumps(row) + "\n" for row in rows).encode()))
        return path

    def expected(self, tokenizer, template, rows):
        options = {"chat_template": template, "return_assistant_tokens_mask": True}
        each = [tokenizer.apply_chat_template(row["messages"], row.get("tools"), **options) for row in rows]
        return [[one[key] for one in each] for key in ("input_ids", "assistant_masks")]

    def assert_same_texts(self, tokenizer, path):
        expected = [tokenizer(text).input_ids + [tokenizer.eos_token_id] for text in TEXTS]
        ids, _ = self.convert(self.lines({"text": text} for text in TEXTS), path)
        self.assertEqual(ids, expected)

    def assert_same_in_style(self, template, rows, special, **steps):
        """With SmolLM2's vocabulary, but another model's special tokens and steps. The first two begin and end."""
        tokenizer = PreTrainedTokenizerFast(tokenizer_file=str(model_folder() / "tokenizer.json"))
        tokenizer.add_special_tokens({"bos_token": special[0], "eos_token": special[1]})
        tokenizer.add_tokens(special[2:], special_tokens=True)
        backend = tokenizer.backend_tokenizer
        first = [(special[0], tokenizer.bos_token_id)]
        backend.post_processor = processors.TemplateProcessing(f"{special[0]} $A", special_tokens=first)
        for name, step in steps.items():
            setattr(backend, name, step)
        backend.enable_truncation(8)
        tokenizer.chat_template = unmarked(template)
        folder = self.dir / "model"
        tokenizer.save_pretrained(folder)

        tokenizer = AutoTokenizer.from_pretrained(folder)
        self.assert_same_texts(tokenizer, folder)
        expected = self.expected(tokenizer, marked(template), rows)
        self.assertEqual(self.convert(self.lines(rows), folder), expected)
        (self.dir / "marked.jinja").write_text(marked(template))
        self.assertEqual(self.convert(self.lines(rows), folder, "--chat-template", self.dir / "marked.jinja"), expected)

    def test_a_folder_is_read_as_auto_tokenizer_reads_it(self):
        self.assert_same_texts(AutoTokenizer.from_pretrained(model_folder()), model_folder())

    def test_a_tokenizer_json_is_read_as_it_is(self):
        path = model_folder() / "tokenizer.json"
        self.assert_same_texts(PreTrainedTokenizerFast(tokenizer_file=str(path), eos_token="<|im_end|>"), path)

    def test_the_model_s_own_template(self):
        tokenizer = AutoTokenizer.from_pretrained(model_folder())
        turn = "message['content'] + '<|im_end|>' + '\n'}}"
        answer = "{{ message.content }}<|im_end|>"
        with_marks = (
            f"''}}}}{{% if message.role == 'assistant' %}}«{answer}»{{% else %}}{answer}{{% endif %}}{{{{ '\n' }}}}"
        )
        self.assertIn(turn, tokenizer.chat_template)
        ids, masks = self.expected(tokenizer, marked(tokenizer.chat_template.replace(turn, with_marks)), CHATS)
        self.assertEqual(ids, [tokenizer.apply_chat_template(row["messages"]).input_ids for row in CHATS])
        pq.write_table(pa.Table.from_pylist(CHATS), self.dir / "chats.parquet")
        self.assertEqual(self.convert(self.dir / "chats.parquet", model_folder()), [ids, masks])

    def test_in_the_style_of_llama_3(self):
        special = ["<|begin_of_text|>", "<|end_of_text|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"]
        self.assert_same_in_style(LLAMA_3, [*CHATS, WITH_TOOLS], special, pre_tokenizer=split_by(WORDS % r"\p{N}{1,3}"))

    def test_in_the_style_of_qwen_2(self):
        steps = {"normalizer": normalizers.NFC(), "pre_tokenizer": split_by(WORDS % r"\p{N}")}
        self.assert_same_in_style(QWEN_2, [*CHATS, WITH_TOOLS], ["<|im_start|>", "<|endoftext|>"], **steps)

    def test_in_the_style_of_mistral(self):
        spaces = pre_tokenizers.Metaspace("Ġ", prepend_scheme="first", split=False)
        self.assert_same_in_style(MISTRAL, CHATS, ["<s>", "</s>", "[INST]", "[/INST]"], pre_tokenizer=spaces)
