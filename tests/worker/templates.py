"""Small chat templates, one for each kind of markup that models use. None is a real model's."""

from typing import NamedTuple

_REASONING = (
    "{% if m.reasoning_content %}<think>\n{{ m.reasoning_content }}\n</think>\n\n{% endif %}"
)
_PLAIN = "{{ v if v is string else v|tojson }}"
_BARE = """{% macro bare(v) %}{% if v is string %}<|q|>{{ v }}<|q|>{% elif v is mapping %}{{ '{' }}\
{% for k, each in v|dictsort %}{{ k }}:{{ bare(each) }}{{ ',' if not loop.last }}{% endfor %}}\
{% elif v is sequence %}[{% for each in v %}{{ bare(each) }}{{ ',' if not loop.last }}{% endfor %}]\
{% else %}{{ v|tojson }}{% endif %}{% endmacro %}"""


def chat_template(reply, start="", prompt_end=""):
    """Return a template in which `reply` renders an assistant's message, `m`."""
    source = (
        start
        + "{% if tools %}{{ tools|tojson }}<end>{% endif %}{% for m in messages %}{{ m.role }}:"
        "{% if m.role == 'assistant' %}" + reply + "{% else %}{{ m.content }}{% endif %}<end>"
        "{% endfor %}{% if add_generation_prompt %}assistant:" + prompt_end + "{% endif %}"
    )
    return source.replace("\n", "{{ '\\n' }}")


def _calls(head, pair, closing, opening="", between="", ending="", comma=""):
    return (
        "{% for c in m.tool_calls %}{% set f = c.function %}{% set n = loop.index0 %}"
        f"{{{{ {opening!r} if loop.first else {between!r} }}}}{head}"
        f"{{% for k, v in f.arguments.items() %}}{pair}{{{{ {comma!r} if not loop.last }}}}"
        f"{{% endfor %}}{closing}{{{{ {ending!r} if loop.last }}}}{{% endfor %}}"
    )


class Style(NamedTuple):
    source: str
    controls: tuple = ()


_TAGGED_CALLS = _calls(
    "<tool_call>\n<function={{ f.name }}>\n",
    "<parameter={{ k }}>\n" + _PLAIN + "\n</parameter>\n",
    "</function>\n</tool_call>",
    between="\n",
)
TAGGED = Style(
    chat_template(
        _REASONING + "{{ m.content }}" + _TAGGED_CALLS,
        prompt_end="<think>\n{{ '\\n</think>\\n\\n' if enable_thinking is false }}",
    ),
    ("<tool_call>", "</tool_call>", "</think>"),
)
_NEXT = "<|end|><|start|>assistant"
CHANNELS = Style(
    chat_template(
        "{{ raise_exception('Both') if m.thinking and m.content and m.tool_calls }}"
        "{% if m.thinking %}<|channel|>analysis<|message|>{{ m.thinking }}" + _NEXT + "{% endif %}"
        "{% if m.tool_calls %}{% set f = m.tool_calls[0].function %}{{ ' ' }}to=functions."
        "{{ f.name }}<|channel|>commentary json<|message|>{{ f.arguments|tojson }}"
        "{% else %}<|channel|>final<|message|>{{ m.content }}{% endif %}",
        start="Effort: {{ reasoning_effort|default('medium') }}.",
    ),
    ("<|channel|>", "<|message|>", "<|start|>", "<|end|>"),
)
BARE_KEYS = Style(
    chat_template(
        "{% if m.reasoning_content and m.tool_calls %}<|part>thought\n{{ m.reasoning_content }}\n"
        "<part|>{% endif %}{{ m.content }}"
        + _calls("<|use>call:{{ f.name }}{{ '{' }}", "{{ k }}:{{ bare(v) }}", "}<use|>", comma=","),
        start=_BARE + "{{ 'Think.' if enable_thinking }}",
    ),
    ("<|part>", "<part|>", "<|use>", "<use|>", "<|q|>"),
)
STYLES = {
    "tagged": TAGGED,
    "keys and values": Style(
        chat_template(
            "{{ m.content }}"
            + _calls("<run>{{ f.name }}", "<k>{{ k }}</k><v>" + _PLAIN + "</v>", "</run>")
        ),
        ("<k>", "</k>", "<v>", "</v>"),
    ),
    "named types": Style(
        chat_template(
            "{{ m.content }}"
            + _calls(
                '<do name="{{ f.name }}" n="{{ n }}">\n',
                '<in name="{{ k }}" text="{{ (v is string)|tojson }}">' + _PLAIN + "</in>\n",
                "</do>\n",
                opening="\n\n<jobs>\n",
                ending="</jobs>",
            )
        )
    ),
    "keys as tags, Python values": Style(
        chat_template(
            "{{ m.content }}"
            + _calls(
                "[USE]{{ f.name }}/{{ c.id }}[WITH]",
                "<{{ k }}>{{ '<![CDATA[' ~ v ~ ']]>' if v is string and '<' in v else v }}"
                "</{{ k }}>",
                "[/USE]",
            )
        ),
        ("[USE]", "[WITH]", "[/USE]"),
    ),
    "pythonic": Style(
        chat_template(
            "{{ m.content }}"
            + _calls(
                "{{ f.name }}(",
                "{{ k }}={{ ([v]|string)[1:-1] }}",
                ")",
                opening="<|calls|>[",
                between=", ",
                ending="]<|/calls|>",
                comma=", ",
            )
        ),
        ("<|calls|>", "<|/calls|>"),
    ),
    "bare keys": BARE_KEYS,
    "name as key": Style(
        chat_template(
            "{{ m.content }}"
            + _calls(
                "{{ '{' }}\"{{ f.name }}\": {{ f.arguments|tojson(separators=(',', ':')) }}",
                "",
                "}",
                opening="<acts>[",
                between=", ",
                ending="]</acts>",
            )
        )
    ),
    "channels": CHANNELS,
}
