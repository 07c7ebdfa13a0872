"""Lists the `coralq coflow` commands."""

import typer

from coralq_cli.coflow import emulate, generate, inspect_trace, search, simulate, train

app = typer.Typer(
    help="Schedule shuffles without knowing their sizes.\n\nExample: coralq coflow simulate trace.txt",
    no_args_is_help=True,
    rich_markup_mode=None,
)
app.command()(simulate.simulate)
app.command()(emulate.emulate)
app.command("inspect")(inspect_trace.inspect_trace)
app.command()(generate.generate)
app.command()(search.search)
app.command()(train.train)
