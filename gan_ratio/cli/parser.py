"""The commands and their flags. Nothing here imports torch."""

import argparse
import dataclasses
import sys
from collections.abc import Sequence
from typing import Any, Literal, NoReturn, get_args, get_origin

from gan_ratio import __version__
from gan_ratio.core.errors import InputError
from gan_ratio.core.options import unknown
from gan_ratio.data.options import ReadOptions
from gan_ratio.gan.recipe import Recipe
from gan_ratio.runs.settings import Imports, MonitorOptions, RunOptions, Settings

DATA = (
    "a toy (ring, grid, moons), a torchvision data set (fashion-mnist), a .npy, .npz or IDX file, "
    "a folder or zip of images, or a table"
)
_GIVEN = "the condition of each item, for a run that was trained with one"
_MOST_NEEDED = ("minutes", "steps", "size", "label", "given", "network", "device")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see `{self.prog} --help`")


def parse(argv: list[str] | None) -> dict[str, Any]:
    """Only the flags that were given, so that a config file or a saved run can supply the rest."""
    parser = _Parser(prog="gan-ratio", description="Train GANs, and watch log p/q as they learn.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, help: str, *positionals: tuple[str, str]) -> argparse.ArgumentParser:
        sub = commands.add_parser(
            name,
            help=help,
            description=help,
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )
        for positional, about in positionals:
            sub.add_argument(positional, metavar=positional.upper(), help=about)
        return sub

    def writes(
        sub: argparse.ArgumentParser, metavar: str, help: str, required: bool = True
    ) -> None:
        sub.add_argument("--out", required=required, metavar=metavar, help=help)
        sub.add_argument("--overwrite", action="store_true", help="replace what is there")

    demo = command("demo", "check the estimates against an example with known answers")
    demo.add_argument("--out", metavar="DIR", help="default: runs/demo")
    demo.add_argument("--seed", type=int, metavar="S")
    demo.add_argument("--sd", type=float, help="of the normal p (default: 2)")

    train = command("train", "train a GAN", ("data", DATA))
    train.usage = "%(prog)s DATA --out DIR [--minutes M | --steps N] [flags]"
    first = train.add_argument_group("the flags that most people need")
    first.add_argument("--out", required=True, metavar="DIR", help="the run folder")
    _add_options(first, Settings, only=_MOST_NEEDED)
    first.add_argument("--resume", action="store_true", help="go on from the last checkpoint")
    first.add_argument("--overwrite", action="store_true", help="replace the folder's run")
    rest = train.add_argument_group("the run")
    rest.add_argument("--config", metavar="FILE", help="settings in YAML, JSON or TOML")
    rest.add_argument("--quiet", action="store_true", help="print only problems")
    _add_options(rest, RunOptions, but=_MOST_NEEDED)
    for title, options in (
        ("the readings", MonitorOptions),
        ("the update", Recipe),
        ("your own code", Imports),
        ("reading data", ReadOptions),
    ):
        _add_options(train.add_argument_group(title), options, but=_MOST_NEEDED)

    def uses_run(name: str, help: str, *more: tuple[str, str]) -> argparse.ArgumentParser:
        sub = command(name, help, ("run", "a folder that train made, or a snapshot"), *more)
        group = sub.add_argument_group("opening the run")
        group.add_argument("--device", help="cpu, cuda, cuda:1, mps or auto")
        group.add_argument("--generator", metavar="MODULE:NAME", help="if the run has your own")
        group.add_argument("--discriminator", metavar="MODULE:NAME", help="likewise")
        group.add_argument("--config", metavar="FILE", help="a config that names those two")
        return sub

    def draws(sub: argparse.ArgumentParser, latents: str) -> None:
        sub.add_argument("--seed", type=int, metavar="S", help="default: a new one each time")
        sub.add_argument("--label", help="the class to draw, from a conditional run")
        sub.add_argument("--given", metavar="C", help=_GIVEN)
        sub.add_argument("--latents", metavar="FILE.npy", help=latents)
        sub.add_argument(
            "--truncation", type=float, metavar="X", help="under 1: tidier, less varied"
        )

    sample = uses_run("sample", "draw samples from a run")
    sample.add_argument("-n", type=int, help="how many; with --given, one for each of its items")
    writes(sample, "FILE", ".npy, .csv, .parquet, .xlsx, .png, or a folder for images")
    draws(sample, "the generator's input, one row a sample")
    sample.add_argument("--refine", action="store_true", help="correct them toward the data")
    sample.add_argument(
        "--draws", type=int, metavar="N", help="most per refined sample (default: 20)"
    )

    score = uses_run("score", "log p/q of each row or image", ("data", DATA))
    writes(score, "FILE.csv", "one line for each item, in order")
    score.add_argument("--given", metavar="C", help=_GIVEN)

    compare = command("compare", "divergence between two data sets", ("p", DATA), ("q", "likewise"))
    compare.add_argument("--given", metavar="C", help="the condition of each item of both sets")
    compare.add_argument("--json", action="store_true", help="print one JSON object")
    compare.add_argument("--seed", type=int, metavar="S")
    compare.add_argument("--critic", metavar="NAME", help="one family, such as gaussian")
    _add_options(compare, MonitorOptions, only=("encoder", "yardsticks"))
    compare.add_argument("--report", metavar="FILE.html", help="write a page too")
    compare.add_argument("--show-rows", action="store_true", help="put a table's rows in the page")
    compare.add_argument("--overwrite", action="store_true", help="replace the page")
    compare.add_argument("--device", help="for encoders and neural critics")
    for reader in (score, compare):
        _add_options(reader.add_argument_group("reading data"), ReadOptions)

    report = command("report", "write a run's HTML report, or one page that compares several runs")
    report.add_argument("runs", nargs="+", metavar="RUN", help="a folder that train made")
    writes(report, "FILE.html", "default: report.html in the run, or runs.html", required=False)
    report.add_argument(
        "--show-rows", metavar="DATA", help="show the most missed rows of this table"
    )

    export = uses_run("export", "save the generator for use without this package")
    writes(export, "FILE", ".pt2 for torch.export.load, or .onnx")

    walk = uses_run("interpolate", "walk from one sample to another")
    writes(walk, "FILE", ".png for a sheet, .gif or .webp for an animation, or as for sample")
    walk.add_argument(
        "--frames", type=int, metavar="N", help="in a walk (default: 8; animated, 32)"
    )
    walk.add_argument("--paths", type=int, metavar="N", help="how many walks (default: 8)")
    draws(walk, "the latents to walk between")

    progress = uses_run("animate", "show how the samples changed as the run went")
    writes(progress, "FILE", ".gif or .webp")

    project = uses_run("project", "find the latents that draw these items", ("data", DATA))
    writes(project, "FILE", "the nearest samples; a .png shows each beside its image")
    project.add_argument("--latents-out", metavar="FILE.npy", help="save the latents too")
    project.add_argument("--steps", type=int, metavar="N", help="of the search (default: 200)")
    project.add_argument("--label", help="the class of the items, for a conditional run")
    project.add_argument("--given", metavar="C", help=_GIVEN)

    if not (sys.argv[1:] if argv is None else argv):
        argv = ["--help"]
    arguments, extra = parser.parse_known_args(argv)
    if extra and extra[0].startswith("-"):
        flags = commands.choices[arguments.command]._option_string_actions
        raise unknown("flag", extra[0].split("=")[0], flags)
    if extra:
        parser.error(f"unexpected {extra[0]!r}")
    return vars(arguments)


def _add_options(
    group: Any, options: type, only: Sequence[str] = (), but: Sequence[str] = ()
) -> None:
    """Values stay text: `build` converts and checks them, as it does for Python and configs."""
    fields = {field.name: field for field in dataclasses.fields(options) if field.name not in but}
    for field in (fields[name] for name in only or fields):
        help = field.metadata["description"].rstrip(".").replace("%", "%%")
        types = [field.type, *get_args(field.type)]
        choices = next((get_args(t) for t in types if get_origin(t) is Literal), None)
        how: dict[str, Any] = {
            "metavar": "|".join(choices) if choices else "N" if int in types else "X"
        }
        if field.type is bool:
            how = {"action": argparse.BooleanOptionalAction}
        elif field.default == ():
            how |= {"nargs": "+", "action": "extend"}
        elif field.default is not None:
            help += f" (default: {field.default})"
        group.add_argument(
            f"--{field.name.replace('_', '-')}", help=help[0].lower() + help[1:], **how
        )
