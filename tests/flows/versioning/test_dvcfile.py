from ruamel.yaml import YAML

import rigs
from simtrue_flows.versioning import dvcfile


def test_the_repositorys_dvc_file_is_up_to_date():
    present = YAML(typ="safe").load(rigs.ROOT / "dvc.yaml")["stages"]
    assert {name: present[name] for name in dvcfile.NAMES} == dvcfile.stages()
