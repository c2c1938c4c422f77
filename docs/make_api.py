"""Writes api.md from the source: python docs/make_api.py. A test fails when it is out of date."""

import dataclasses
import inspect
import re
from functools import cached_property
from pathlib import Path

import gan_ratio
from gan_ratio.core.signatures import signature
from gan_ratio.data.options import ReadOptions
from gan_ratio.gan.recipe import Recipe
from gan_ratio.runs.settings import Imports, MonitorOptions, RunOptions

GROUPS = {
    "The run": RunOptions,
    "The readings": MonitorOptions,
    "The update": Recipe,
    "Your own code": Imports,
    "Reading data": ReadOptions,
}
# Lightning and torch call these, and document them.
HOOKS = re.compile(
    r"_|on_|configure_|.*_step$|.*_dataloader$|.*state(_dict|_key)?$|train$|teardown"
)
INTRO = """# Reference

Every name here is imported from `gan_ratio`. This page is made from the source by
`python docs/make_api.py`. `gan-ratio COMMAND --help` lists the flags of each command.
"""


def prose(text):
    """A docstring as Markdown. The settings have tables of their own."""
    text = inspect.cleandoc(text or "").partition("\nSettings:")[0]
    text, _, arguments = text.replace("\nAttributes:\n", "\nArgs:\n").partition("\nArgs:\n")
    arguments, _, after = arguments.partition("\n\n")
    items = re.findall(r"^    ([\w, ]+): (.*(?:\n {8}.*)*)", arguments, re.MULTILINE)
    listed = "\n".join(f"- `{name}`: {' '.join(about.split())}" for name, about in items)
    page = "\n\n".join(part.strip() for part in (text, listed, after) if part.strip())
    return page.replace("loss/<name>", "`loss/<name>`")


def call(function):
    bare = [
        each.replace(annotation=each.empty)
        for each in signature(function).parameters.values()
        if each.name not in ("self", "cls")
    ]
    return re.sub(r"<function (\S+) at \w+>", r"\1", str(inspect.Signature(bare)))


def members(cls):
    """Those with a docstring, which makes them public."""
    ours = [base for base in cls.__mro__[::-1] if base.__module__.startswith("gan_ratio")]
    extends_another = any(base.__name__ in gan_ratio.__all__ for base in ours[:-1])
    public = [cls] if extends_another else ours
    found = {name: member for base in public for name, member in vars(base).items()}
    for name, member in found.items():
        function = getattr(member, "__func__", member)
        if HOOKS.match(name) or not member.__doc__:
            continue
        if isinstance(member, property | cached_property):
            yield f"#### `{cls.__name__}.{name}`\n\n{prose(member.__doc__)}"
        elif inspect.isfunction(function):
            yield f"#### `{cls.__name__}.{name}{call(function)}`\n\n{prose(function.__doc__)}"


def entry(name):
    thing = getattr(gan_ratio, name)
    assert thing.__doc__, f"{name} has no docstring"
    parts = [f"### {name}"]
    if not inspect.isclass(thing):
        return "\n\n".join([*parts, f"`{name}{call(thing)}`", prose(thing.__doc__)])
    if dataclasses.is_dataclass(thing):
        fields = ", ".join(f"`{f.name}`" for f in dataclasses.fields(thing) if f.repr)
        listed = [] if "Attributes:" in thing.__doc__ else [f"Fields: {fields}."]
        parts += [prose(thing.__doc__), *listed]
    elif inspect.isfunction(thing.__init__) and name not in ("Run", "Term", "Objective"):
        parts += [f"`{name}{call(thing.__init__)}`", prose(thing.__doc__)]
        parts += [prose(thing.__init__.__doc__)] if thing.__init__.__doc__ else []
    else:
        parts.append(prose(thing.__doc__))
    return "\n\n".join([*parts, *members(thing)])


def table(title, options):
    rows = [f"### {title}\n", "| Setting | Default | Meaning |", "| --- | --- | --- |"]
    for field in dataclasses.fields(options):
        about = field.metadata["description"].rstrip(".").replace("|", "\\|")
        default = "" if field.default in (None, ()) else f"`{field.default}`"
        rows.append(f"| `{field.name}` | {default} | {about} |")
    return "\n".join(rows)


def page():
    settings = (
        "## Settings\n\nEach is a keyword of `train`, a key in a config file, and a flag with "
        "hyphens for underscores. An empty default is chosen from the data, or means none. `GAN` "
        "takes those of the update too, and `compare` and `Probe` those for reading data."
    )
    names = sorted(gan_ratio.__all__, key=lambda name: (name[0].isupper(), name))
    tables = (table(*group) for group in GROUPS.items())
    return "\n\n".join([INTRO.strip(), "## Names", *map(entry, names), settings, *tables]) + "\n"


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(page(), "utf-8")
