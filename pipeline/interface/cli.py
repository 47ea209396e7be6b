"""The fewshot-video command. It hands its flags to the same Luigi tasks, and loads them only to run one."""

import dataclasses
import sys
from pathlib import Path
from typing import Any

import click

from pipeline.interface.commands import COMMANDS, SPELLINGS, Command, explain
from pipeline.interface.config_syntax import problem

PROGRAM = "fewshot-video"
WIDTH = 110
LUIGI_FLAGS = {
    "workers": "Jobs to run at once, each with its share of the cores. Default: 1.",
    "scheduler_host": "Share the jobs through the luigid on this host.",
    "scheduler_port": "The port of that luigid. Default: 8082.",
    "log_level": "INFO lists every job. Default: WARNING.",
}


class Subcommand(click.Command):
    """--help explains the command's own flags and only names the shared ones; --help-all explains all."""

    def __init__(self, command: Command) -> None:
        options = [_setting(field) for field in command.fields()]
        options += [
            click.Option([_flag(name)], metavar="VALUE", help=text) for name, text in LUIGI_FLAGS.items()
        ]
        super().__init__(command.name, params=[*options, _HELP_ALL], help=command.summary)
        self._command, self._options = command, options

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        command = self._command
        with formatter.section("Example"):
            formatter.write_text(f"{PROGRAM} {command.name} {command.example}")
        own = {"workdir", *(field.name for field in command.fields(*command.own) if command.own)}
        named = [option for option in self._options if not (option.name in own or ctx.meta.get("all"))]
        with formatter.section("Options"):
            records = [option.get_help_record(ctx) for option in self._options if option not in named]
            formatter.write_dl([record for record in records if record])
        if named:
            with formatter.section("Also (--help-all explains them)"):
                # Non-breaking hyphens keep each flag on one line while the text is wrapped.
                flags = " ".join(option.opts[0] for option in named).replace("-", "\u2011")
                wrapped = click.wrap_text(flags, formatter.width, "  ", "  ")
                formatter.write(wrapped.replace("\u2011", "-") + "\n")

    def invoke(self, ctx: click.Context) -> None:
        if fault := problem(Path("luigi.cfg")):
            raise click.ClickException(fault)
        from pipeline.interface.luigi_process import run_task

        given = {name: value for name, value in ctx.params.items() if value not in (None, False)}
        flags = [_flag(name) if value is True else f"{_flag(name)}={value}" for name, value in given.items()]
        try:
            run_task(self._command.task, flags)
        except KeyboardInterrupt:
            sys.exit("Interrupted. Run the same command to carry on.")


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in our order, the commonest first


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _setting(field: dataclasses.Field[Any]) -> click.Option:
    others = [_flag(other) for other, name in SPELLINGS.items() if name == field.name]
    kind = str(field.type)
    metavar = (
        "PATH" if "Path" in kind else "N" if field.type in (int, float, int | None, float | None) else "VALUE"
    )
    shape: dict[str, Any] = {"is_flag": True} if field.type is bool else {"metavar": metavar}
    return click.Option([field.name, _flag(field.name), *others], help=explain(field), **shape)


def _show_all(ctx: click.Context, _: click.Parameter, is_given: bool) -> None:
    if is_given:
        ctx.meta["all"] = True
        click.echo(ctx.get_help())
        ctx.exit()


_HELP_ALL = click.Option(["--help-all"], is_flag=True, is_eager=True, expose_value=False, callback=_show_all)
main = click.version_option(package_name=PROGRAM, prog_name=PROGRAM)(
    Commands(
        PROGRAM,
        [Subcommand(command) for command in COMMANDS.values()],
        help="Few-shot video classification: labels for your own footage, and two papers' tables.",
        epilog=f"{PROGRAM} COMMAND --help gives an example and the flags, which luigi.cfg can also set.",
        context_settings={"help_option_names": ["-h", "--help"], "terminal_width": WIDTH},
    )
)

if __name__ == "__main__":
    main(prog_name=PROGRAM)
