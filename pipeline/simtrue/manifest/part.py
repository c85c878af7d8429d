"""What every part of the manifest's format derives from."""

from pydantic import BaseModel, ConfigDict


class Part(BaseModel):
    """Later releases may add keys."""

    model_config = ConfigDict(allow_inf_nan=False, use_attribute_docstrings=True)
