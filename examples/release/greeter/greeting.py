"""The program that plan.yaml releases."""

import json
import sys


def greet(name: str) -> str:
    """
    >>> greet("ada")
    'Hello, Ada!'
    """
    return f"Hello, {name.title()}!"


def main() -> None:
    print(json.dumps({"greeting": greet(sys.argv[1])}))
