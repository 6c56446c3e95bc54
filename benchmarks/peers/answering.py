"""The other end of `Tool.converse`."""

import json
import sys


def answer(*functions):
    named = {function.__name__: function for function in functions}
    answers, sys.stdout = sys.stdout, sys.stderr
    for name, *arguments in map(json.loads, sys.stdin):
        print(json.dumps(named[name](*arguments), default=str), file=answers, flush=True)
