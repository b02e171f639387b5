"""Asks AWS's event-ruler which rules take each event. The argument is the folder of its jars.

Each line in has `patterns`, by name, and `events`. Each line out has the sorted names for every event.
"""

import json
import sys

import jpype


def main() -> None:
    jpype.startJVM("-XX:TieredStopAtLevel=1", classpath=[f"{sys.argv[1]}/*"], convertStrings=True)
    for line in sys.stdin:
        question = json.loads(line)
        machine = jpype.JClass("software.amazon.event.ruler.Machine").builder().build()
        for name, pattern in question["patterns"].items():
            machine.addRule(name, json.dumps(pattern))
        answer = [sorted(machine.rulesForJSONEvent(json.dumps(event))) for event in question["events"]]
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
