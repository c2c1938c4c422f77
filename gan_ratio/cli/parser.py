"""The commands and their flags. Nothing here imports torch."""

import argparse
import dataclasses
import sys
from typing import Any, Literal, NoReturn, get_args, get_origin

from gan_ratio.core.errors import InputError
from gan_ratio.core.options import unknown
from gan_ratio.data.options import ReadOptions
from gan_ratio.gan.recipe import Recipe
from gan_ratio.runs.settings import RunOptions

DATA = (
    "a toy (ring, grid, moons), a torchvision data set (fashion-mnist), a .npy, .npz or IDX file, "
    "a folder or zip of images, or a table"
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see `{self.prog} --help`")


def parse(argv: list[str] | None) -> dict[str, Any]:
    """Only the flags that were given, so that a config file or a saved run can supply the rest."""
    parser = _Parser(prog="gan-ratio", description="Train GANs, and watch log p/q as they learn.")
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

    run = ("run", "a folder that train made")
    demo = command("demo", "check the estimates against an example with known answers")
    demo.add_argument("--out", metavar="DIR", help="default: runs/demo")
    demo.add_argument("--seed", type=int, metavar="S")
    demo.add_argument("--sd", type=float, help="of the normal p (default: 2)")

    train = command("train", "train a GAN", ("data", DATA))
    writes(train, "DIR", "the run folder")
    train.add_argument("--resume", action="store_true", help="go on from the last checkpoint")
    train.add_argument("--config", metavar="FILE", help="settings in YAML, JSON or TOML")
    train.add_argument("--quiet", action="store_true", help="print only problems")
    _add_options(train, "the run", RunOptions)
    _add_options(train, "the update", Recipe)

    sample = command("sample", "draw samples from a run", run)
    sample.add_argument("-n", type=int, required=True, help="how many")
    writes(sample, "FILE", ".npy, .csv, .parquet, .xlsx, .png, or a folder for images")
    sample.add_argument("--seed", type=int, metavar="S", help="default: a new one each time")
    sample.add_argument("--label", help="the class to draw, from a conditional run")
    sample.add_argument("--refine", action="store_true", help="correct them toward the data")
    sample.add_argument(
        "--draws", type=int, metavar="N", help="most per refined sample (default: 20)"
    )

    score = command("score", "log p/q of each row or image", run, ("data", DATA))
    writes(score, "FILE.csv", "one line for each item, in order")

    compare = command("compare", "divergence between two data sets", ("p", DATA), ("q", "likewise"))
    compare.add_argument("--json", action="store_true", help="print one JSON object")
    compare.add_argument("--seed", type=int, metavar="S")
    compare.add_argument("--critic", metavar="NAME", help="one family, such as gaussian")
    compare.add_argument(
        "--yardsticks", nargs="+", metavar="NAME", help="fid, kid, dinov2, frechet"
    )
    compare.add_argument("--report", metavar="FILE.html", help="write a page too")
    compare.add_argument("--show-rows", action="store_true", help="put a table's rows in the page")
    compare.add_argument("--overwrite", action="store_true", help="replace the page")
    compare.add_argument("--device", help="for image critics")

    report = command("report", "write a run's HTML report", run)
    writes(report, "FILE.html", "default: report.html in the run", required=False)
    report.add_argument(
        "--show-rows", metavar="DATA", help="show the most missed rows of this table"
    )

    writes(
        command("export", "save the generator for torch.export.load", run),
        "FILE.pt2",
        "the program",
    )
    for reader in (train, score, compare):
        _add_options(reader, "reading data", ReadOptions)

    if not (sys.argv[1:] if argv is None else argv):
        argv = ["--help"]
    arguments, extra = parser.parse_known_args(argv)
    if extra and extra[0].startswith("-"):
        flags = commands.choices[arguments.command]._option_string_actions
        raise unknown("flag", extra[0].split("=")[0], flags)
    if extra:
        parser.error(f"unexpected {extra[0]!r}")
    return vars(arguments)


def _add_options(parser: argparse.ArgumentParser, title: str, options: type) -> None:
    """Values stay text: `build` converts and checks them, as it does for Python and configs."""
    group = parser.add_argument_group(title)
    for field in dataclasses.fields(options):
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
