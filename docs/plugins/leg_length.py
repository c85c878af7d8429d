"""A parameter that edits the model: one length that moves a link's mass and its geom together."""


def set_length(spec, length):
    spec.geom("rod").fromto = [0, 0, 0, 0, 0, -length]
