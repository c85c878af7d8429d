"""What MuJoCo makes of two geoms' settings when they touch. Exports copy this."""

from typing import Any, NamedTuple

from simtrue.arrays import Array


class Contact(NamedTuple):
    friction: Array
    """Sliding, torsional and rolling."""
    solref: Array
    solimp: Array
    condim: int


def contact_of_pair(model: Any, pair: int) -> Contact:
    friction = model.pair_friction[pair, [0, 2, 3]]
    return Contact(friction, model.pair_solref[pair], model.pair_solimp[pair], int(model.pair_dim[pair]))


def contact_of_geoms(model: Any, first: int, second: int) -> Contact:
    """The geom of the higher priority decides. Between equals, the larger friction and the mean softness hold."""
    highest = max(model.geom_priority[first], model.geom_priority[second])
    deciding = [geom for geom in (first, second) if model.geom_priority[geom] == highest]
    solrefs = model.geom_solref[deciding]
    return Contact(
        friction=model.geom_friction[deciding].max(axis=0),
        solref=solrefs.mean(axis=0) if solrefs[:, 0].min() > 0 else solrefs.min(axis=0),
        solimp=model.geom_solimp[deciding].mean(axis=0),
        condim=int(model.geom_condim[deciding].max()),
    )
