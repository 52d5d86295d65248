import math
import tomllib

import pytest
import tomli_w

import families
import seqcore
import seqmill
from seqcore.decoding.config import DecodeConfig
from seqmill.config.schema import job_schema
from workspace import Workspace

OTHER_SPLITS = [("data", each) for each in ("valid", "test", "in_domain")]  # As data.train.


def numeric_keys(node, definitions, path=()):
    """Yield the path of each number in the schema. A list adds a 0."""
    if "$ref" in node:
        node = definitions[node["$ref"].rpartition("/")[2]]
    if node.get("type") in ("integer", "number"):
        yield path
    for each in node.get("anyOf", ()):
        yield from numeric_keys(each, definitions, path)
    if "items" in node:
        yield from numeric_keys(node["items"], definitions, (*path, 0))
    for name, each in node.get("properties", {}).items():
        yield from numeric_keys(each, definitions, (*path, name))


def with_value(table, path, value):
    if not path:
        return value
    if path[0] == 0:
        return [with_value(table[0] if table else {}, path[1:], value)]
    return table | {path[0]: with_value(table.get(path[0], {}), path[1:], value)}


@pytest.mark.parametrize("value", [99_999_999_999, math.nan])
def test_every_absurd_number_is_refused_by_its_key(tmp_path, value):
    source = {"path": "a.tsv", "score_column": 3, "translate": {"model": "model"}}
    space, schema = Workspace(tmp_path).job(source), job_schema()
    job = tomllib.loads(space.job_file.read_text())
    paths = {each for each in numeric_keys(schema, schema["$defs"]) if each[:2] not in OTHER_SPLITS}
    assert len(paths) > 100
    for path in paths:
        name = [each for each in path if each][-1]
        may_be_huge = name in ("seed", "min_score", "learning_rate")
        may_be_huge |= "filter" in path and "max_" in name
        number = value**4 if may_be_huge else value
        space.job_file.write_text(tomli_w.dumps(with_value(job, path, number)))
        with pytest.raises(seqmill.InputError, match=f"{name}|{number}"):
            seqmill.load_job(space.job_file)


def test_a_stored_model_opens_with_a_number_that_a_job_may_not_have(tmp_path):
    with pytest.raises(seqmill.InputError, match=r"decode\.beam is 20000"):
        seqmill.load_job(Workspace(tmp_path).job("a.tsv").job_file, {"decode.beam": 20_000})
    model = families.build("translate", "gru", decode=DecodeConfig(beam=20_000))
    assert seqcore.load_model(families.save(model, tmp_path)).settings.decode.beam == 20_000
