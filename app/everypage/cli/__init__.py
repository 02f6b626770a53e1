"""The `everypage` command. A command's module is imported only to run it, so `--help` is quick."""

import gc
import sys
from difflib import get_close_matches
from importlib import import_module
from typing import Any

import click

from everypage.interpreter import tune_interpreter
from everypage.model.errors import BadInput, EverypageError

# By section, then name: the module that holds the command, and its line in the help.
COMMANDS = {
    "Crawl": {
        "crawl": ("crawl", "Run or resume a job until it ends."),
        "submit": ("crawl", "Store a job for a running stack, and return."),
        "recrawl": ("recrawl", "Run a job's next pass to its end."),
        "demo": ("demo", "Crawl a local site while killing a worker."),
    },
    "Results": {
        "status": ("status", "Show how far a job has come."),
        "dashboard": ("dashboard", "Serve the web page and /metrics."),
        "verify": ("audit", "Check that no URL is lost or doubled, or repair."),
        "changes": ("recrawl", "List the pages that are new, changed or gone."),
        "export": ("export", "Write a job's pages or items."),
        "try": ("try_url", "Show what a job would get from one page."),
        "reextract": ("reextract", "Apply changed rules to the stored pages."),
    },
    "Operate": {
        "why": ("diagnose", "Tell one URL's story."),
        "retry": ("operate", "Fetch failed URLs again."),
        "pause": ("operate", "Stop a job's requests for now."),
        "resume": ("operate", "Go on with a paused or cancelled job."),
        "cancel": ("operate", "End a job, and keep its results."),
        "delete": ("operate", "Remove a job and its results."),
        "proxies": ("proxies", "Add, list, remove or check proxies."),
        "doctor": ("diagnose", "Check Redis, SQL, clocks and disk space."),
        "migrate": ("migrate", "Bring stored data up to this version."),
    },
    "Processes": {
        "up": ("roles", "Keep the embedded stack running."),
        "worker": ("roles", "Run one worker."),
        "writer": ("writer", "Run one SQL writer."),
        "scheduler": ("scheduler", "Run the periodic checks."),
        "health": ("dashboard", "Probe this host's processes."),
    },
}
_MODULES = {name: row[0] for section in COMMANDS.values() for name, row in section.items()}
_WITH_A_STACK = ("crawl", "recrawl", "up")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            near = get_close_matches(cmd_name, _MODULES, 1)
            if near and not ctx.resilient_parsing:
                ctx.fail(f"No such command {cmd_name!r}. Did you mean {near[0]!r}?")
            return None
        members = vars(import_module(f"everypage.cli.{_MODULES[cmd_name]}")).values()
        commands = (member for member in members if isinstance(member, click.Command))
        return next(command for command in commands if command.name == cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in COMMANDS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{name:<9}", line) for name, (_, line) in section.items()])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except EverypageError as error:
            from everypage.cli.output import say

            say(*f"Error: {error}".splitlines())
            ctx.exit(2 if isinstance(error, BadInput) else 1)
        except KeyboardInterrupt:
            ctx.exit(130)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="everypage", prog_name="everypage")
def everypage() -> None:
    """A web crawler that accounts for every page. Start with: everypage crawl URL"""


def main() -> None:
    tune_interpreter()
    if not (sys.argv[1:] and sys.argv[1] in _WITH_A_STACK):
        everypage(prog_name="everypage")
    from everypage.local.spares import dismiss_spares, fork_spares

    gc.disable()  # importing makes next to no garbage
    import_module(f"everypage.cli.{_MODULES[sys.argv[1]]}")
    gc.enable()
    fork_spares(2)  # the writer and the first worker
    try:
        everypage(prog_name="everypage")
    finally:
        dismiss_spares()
