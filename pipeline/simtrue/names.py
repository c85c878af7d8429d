"""Parameter names, `<kind>.<element>.<property>`. This is the only place that takes one apart."""

import functools
from collections.abc import Mapping


class ParameterName(str):
    """A parameter's name, or a pattern of names, with its parts. It is still a string, so it serves as a key.

    An element's name may hold dots, so the kind ends at the first dot and the property begins after the last:

        signal.qvel.knee.lag    kind `signal`, element `qvel.knee`, property `lag`
        custom.length           kind `custom`, no element, property `length`
    """

    kind: str
    element: str
    prop: str

    def __new__(cls, text: str) -> "ParameterName":
        return _parsed(text)

    @classmethod
    def of(cls, kind: str, element: str, prop: str) -> "ParameterName":
        return cls(f"{kind}.{element}.{prop}")

    @property
    def on_all(self) -> "ParameterName":
        """The pattern for its property on every element."""
        return ParameterName.of(self.kind, "*", self.prop)

    def sibling(self, prop: str) -> "ParameterName":
        """Another property of the same element."""
        return ParameterName.of(self.kind, self.element, prop)

    def is_a(self, kind: str, *props: str) -> bool:
        """Whether it is of this kind, and one of these properties."""
        return self.kind == kind and self.prop in props

    @property
    def is_signal(self) -> bool:
        return self.kind == "signal"

    @property
    def is_custom(self) -> bool:
        """Whether the user made it up, for a plug-in or a trainer. The model knows nothing of it."""
        return self.startswith("custom.")


@functools.cache
def _parsed(text: str) -> "ParameterName":
    name = str.__new__(ParameterName, text)
    name.kind, _, rest = text.partition(".")
    name.element, _, name.prop = rest.rpartition(".")
    return name


def by_text(values: Mapping[str, float]) -> dict[str, float]:
    """With plain strings as keys, for what is stored."""
    return {str(name): value for name, value in values.items()}
