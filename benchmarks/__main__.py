from pathlib import Path

import click

from benchmarks import features, fleet, interfaces, plumbing, queues, scale, serving, waits

PARTS = ("queues", "fleet", "interfaces", "serving", "features", "scale", "waits", "plumbing")
FILES = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option("--plan", "plans", multiple=True, type=FILES, help="A plan whose graph `fleet` should schedule.")
@click.option("--conversation", "conversations", multiple=True, type=FILES, help="Memories and questions, for recall.")
@click.option("--chart", default="docs/benchmarks.svg", show_default=True, type=click.Path(path_type=Path))
def main(parts: tuple[str, ...], plans: tuple[Path, ...], conversations: tuple[Path, ...], chart: Path) -> None:
    """Run the benchmarks, or some PARTS of them, on a quiet machine, and print the tables of docs/benchmarks.md."""
    runs = {
        "queues": lambda: queues.main(chart),
        "fleet": lambda: fleet.main(list(plans)),
        "interfaces": interfaces.main,
        "serving": serving.main,
        "features": lambda: features.main(list(conversations)),
        "scale": scale.main,
        "waits": waits.main,
        "plumbing": plumbing.main,
    }
    for part in parts or PARTS:
        runs[part]()


main()
