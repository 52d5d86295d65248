import numpy as np
import pytest
from safetensors import SafetensorError
from safetensors.numpy import load_file

from seqcore.base.tensor_file import LazyVector, map_vectors, write_vectors


@pytest.fixture
def path(tmp_path):
    vectors = {
        "parts": LazyVector("I32", 3, [np.array([1, 2], np.uint8), np.array([]), np.array([-3])]),
        "none": LazyVector("U32", 0, []),
        "floats": LazyVector("F32", 1, [np.array([0.5])]),
    }
    write_vectors(tmp_path / "weights", vectors)
    return tmp_path / "weights"


@pytest.mark.parametrize("read", [load_file, map_vectors])
def test_the_library_and_the_mapping_read_what_was_written(path, read):
    found = {name: (each.tolist(), each.dtype.name) for name, each in read(path).items()}
    assert found == {
        "parts": ([1, 2, -3], "int32"),
        "none": ([], "uint32"),
        "floats": ([0.5], "float32"),
    }


def test_vectors_are_views_of_the_file(path):
    mapped = map_vectors(path)["floats"]
    with path.open("r+b") as file:
        file.seek(-4, 2)
        file.write(np.float32(8).tobytes())
    assert mapped[0] == 8


def test_a_cut_file_is_refused(path):
    path.write_bytes(path.read_bytes()[:-4])
    with pytest.raises(SafetensorError):
        map_vectors(path)
