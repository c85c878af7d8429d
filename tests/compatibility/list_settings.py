"""Print the settings of a robot as JSON: each key with its default, and the choices of those that have some.

Only the released commit runs this, so it may use that commit's internals.
"""

import json

from simtrue.settings import Robot

SCHEMA = Robot.model_json_schema()


def walk(path, node):
    """Each node of the schema with its dotted path, in which `*` is a key that the user chooses."""
    yield path, node
    if "$ref" in node:
        yield from walk(path, SCHEMA["$defs"][node["$ref"].rpartition("/")[2]])
    for alternative in node.get("anyOf", ()):
        yield from walk(path, alternative)
    if isinstance(node.get("additionalProperties"), dict):
        yield from walk((*path, "*"), node["additionalProperties"])
    for key, child in node.get("properties", {}).items():
        yield from walk((*path, key), child)


if __name__ == "__main__":
    settings = {}
    for path, node in walk((), SCHEMA):
        if not path or path[-1] == "*":
            continue
        entry = settings.setdefault(".".join(path), {})
        if not isinstance(node.get("default"), dict | None):
            entry["default"] = node["default"]
        if "enum" in node:
            entry["choices"] = node["enum"]
    print(json.dumps(settings))
