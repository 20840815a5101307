"""The entry point of the `taskloom` command."""

import gc


def main() -> None:
    # Imports and large plans make many objects and little garbage. Looking for it less often saves a tenth of a start.
    gc.set_threshold(100_000)
    from taskloom.cli.main import main as command

    command(prog_name="taskloom")


if __name__ == "__main__":
    main()
