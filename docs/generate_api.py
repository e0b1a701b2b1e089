"""Writes api.md from the public docstrings: `python docs/generate_api.py`."""

import dataclasses
import importlib
import inspect
from functools import cached_property
from pathlib import Path

MODULES = ("derive", "numeric", "numeric.plots", "numeric.testing")
INTRODUCTION = """\
# API reference

This page is generated from the docstrings by `python docs/generate_api.py`.
"""


def format_signature(function) -> str:
    """Return the parameter list without `self` and annotations, whose text varies by version."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name not in ("self", "cls")
    ]
    return str(inspect.Signature(parameters))


def format_docstring(value) -> list[str]:
    """Return the summary as a paragraph. The details keep their indentation in a text block."""
    text = inspect.cleandoc(value.__doc__ or "")
    if text.startswith(f"{getattr(value, '__name__', '')}("):  # a dataclass's default docstring
        return []
    summary, _, details = text.partition("\n\n")
    if "\n " in details:
        details = f"```text\n{details}\n```"
    return [paragraph for paragraph in (summary, details) if paragraph]


def format_class(name: str, cls: type) -> list[str]:
    has_constructor = "__init__" in vars(cls) and not dataclasses.is_dataclass(cls)
    blocks = [f"### `{name}{format_signature(cls) if has_constructor else ''}`"]
    blocks += format_docstring(cls)
    if dataclasses.is_dataclass(cls):
        fields = [each.name for each in dataclasses.fields(cls) if not each.name.startswith("_")]
        blocks.append("Fields: " + ", ".join(f"`{field}`" for field in fields) + ".")
    package = cls.__module__.partition(".")[0]
    own_classes = [each for each in cls.__mro__ if each.__module__.partition(".")[0] == package]
    for member_name in dict.fromkeys(name for each in own_classes for name in vars(each)):
        member = getattr(cls, member_name)
        is_property = isinstance(member, property | cached_property)
        if not member_name.startswith("_") and (is_property or inspect.isroutine(member)):
            signature = "" if is_property else format_signature(member)
            blocks += [f"#### `{cls.__name__}.{member_name}{signature}`", *format_docstring(member)]
    return blocks


def list_public_names(module) -> list[str]:
    defined = (
        name
        for name, value in vars(module).items()
        if not name.startswith("_") and getattr(value, "__module__", None) == module.__name__
    )
    return sorted(getattr(module, "__all__", None) or defined)


def build_reference() -> str:
    blocks = []
    for module in map(importlib.import_module, MODULES):
        blocks += [f"## `{module.__name__}`", *format_docstring(module)]
        for name in list_public_names(module):
            value, qualified_name = getattr(module, name), f"{module.__name__}.{name}"
            if inspect.isclass(value):
                blocks += format_class(qualified_name, value)
            else:
                blocks += [f"### `{qualified_name}{format_signature(value)}`"]
                blocks += format_docstring(value)
    return "\n".join([INTRODUCTION, "\n\n".join(blocks), ""])


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(build_reference(), "utf-8")
