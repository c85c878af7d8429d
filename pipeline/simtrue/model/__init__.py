"""Loading MJCF and URDF, the parameter catalogue, and writing XML."""
