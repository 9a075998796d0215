"""Inputs on which the parsers that envwrap has of its own could crash, hang or give wrong values."""

import io
import pickle
import struct
import zipfile

import numpy as np
import pytest

import envwrap
from envwrap.data.formats.envwrap_hdf5.encoding import unpack_state
from envwrap.data.formats.rlds.example import read_example
from envwrap.data.formats.rlds.tfrecord import Span
from envwrap.data.formats.shared.archives import read_archive
from envwrap.data.formats.shared.unpickling import read_pickle

DEEP = pickle.EMPTY_TUPLE + pickle.TUPLE1 * 300_000
DOUBLED = pickle.EMPTY_TUPLE + (pickle.DUP + pickle.TUPLE2) * 60


@pytest.mark.parametrize(
    ("opcodes", "words"),
    [
        pytest.param(b"}" + DEEP + b"Ns", "a key of over", id="deep key"),
        pytest.param(b"}(" + DOUBLED + b"Nu", "a key of over", id="SETITEMS"),
        pytest.param(b"(" + DOUBLED + b"Nd", "a key of over", id="DICT"),
        pytest.param(b"\x8f(" + DOUBLED + b"\x90", "a key of over", id="ADDITEMS"),
        pytest.param(b"(" + DOUBLED + b"\x91", "a key of over", id="FROZENSET"),
        pytest.param(
            b"ccollections\nOrderedDict\n" + DOUBLED + b"N\x86\x85\x85R", "a key of", id="OrderedDict"
        ),
        pytest.param(DOUBLED, "by repeating a few", id="doubled value"),
        pytest.param(b"cnumpy\nndarray\n)R", "has no values", id="unbuilt array"),
        pytest.param(pickle.dumps(np.zeros((10**12, 0)), 4)[2:-1], "no real array", id="empty rows"),
    ],
)
def test_a_pickle_is_refused(opcodes, words, tmp_path):
    (path := tmp_path / "a.pkl").write_bytes(b"\x80\4" + opcodes + b".")
    with pytest.raises(ValueError, match=words):
        read_pickle(path)


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_long_bytes_shared_arrays_and_tuples_as_keys_are_read(protocol, tmp_path):
    array, jpeg = np.arange(3), b"\xff" * (1 << 20)
    (path := tmp_path / "a.pkl").write_bytes(pickle.dumps({(1, ("a",)): [array, array], "b": jpeg}, protocol))
    value = read_pickle(path, lazy=True)
    assert value["b"] == jpeg and np.array_equal(value[1, ("a",)], [array, array])


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_flipped_bit_in_an_npz_file_is_never_converted(save, tmp_path):
    rows = np.random.default_rng(0).normal(size=(5000, 1))
    save(path := tmp_path / "a.npz", states=rows, traj_lengths=[2000, 3000], actions=rows)
    envwrap.convert(path, tmp_path / "sound")
    content = bytearray(path.read_bytes())
    content[-30_000] ^= 1
    path.write_bytes(content)
    with pytest.raises(ValueError, match="damaged"):
        envwrap.convert(path, tmp_path / "out")


@pytest.mark.parametrize(("shape", "size"), [((10**12, 0), 0), ((-1, -1), 8)])
def test_an_npz_shape_that_only_its_product_makes_plausible(shape, size, tmp_path):
    header = {"descr": "<f8", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(content := io.BytesIO(), header)
    with zipfile.ZipFile(path := tmp_path / "a.npz", "w") as archive:
        archive.writestr("action.npy", content.getvalue() + bytes(size))
    with pytest.raises(ValueError, match="no real array"):
        read_archive(path)


def test_an_npz_header_of_version_2_is_read_unless_its_length_is_absurd(tmp_path):
    np.lib.format.write_array(content := io.BytesIO(), np.arange(3), version=(2, 0))
    sound = content.getvalue()
    for name, member in {"sound": sound, "absurd": sound[:8] + b"\xff" * 4 + sound[12:]}.items():
        with zipfile.ZipFile(tmp_path / name, "w") as archive:
            archive.writestr("action.npy", member)
    assert read_archive(tmp_path / "sound").arrays["action"].read().tolist() == [0, 1, 2]
    with pytest.raises(ValueError, match="claims a header of 4,294,967,295 bytes"):
        read_archive(tmp_path / "absurd")


def field(number, content):
    return bytes([number << 3 | 2, len(content)]) + content


NAME, FLOATS = field(1, b"a"), field(2, field(1, struct.pack("<f", 1)))


@pytest.mark.parametrize(
    "entries",
    [
        pytest.param([NAME + field(2, field(1, field(3, b"x")))], id="unknown field as a value"),
        pytest.param([NAME + field(2, FLOATS) + field(0, b"")], id="field 0"),
        pytest.param([NAME + field(2, FLOATS + FLOATS)], id="a list in two parts"),
        pytest.param([NAME + field(2, FLOATS) + field(2, FLOATS)], id="a feature in two parts"),
        pytest.param([NAME + field(2, FLOATS), NAME], id="a name twice"),
    ],
)
def test_an_example_that_protobuf_would_read_otherwise_is_refused(entries, tmp_path):
    size = (path := tmp_path / "a").write_bytes(field(1, b"".join(field(1, entry) for entry in entries)))
    with pytest.raises(ValueError, match=r"not a tf\.train\.Example"):
        len(read_example(path, Span(0, size))["a"])


@pytest.mark.parametrize(
    "text",
    [
        '{"$array": "AAAAAA==", "dtype": "<U1", "shape": [1]}',
        '{"$array": "AAAAAAAAAAA=", "dtype": null, "shape": [1]}',
        '{"$array": "AAAAAAAAAAA=", "dtype": "<f4", "shape": null}',
        '{"$array": "AA?AAAA==", "dtype": "<f4", "shape": [1]}',
        '{"$tuple": "abc"}',
        '{"$arrax": "AAAAAA==", "dtype": "<f4", "shape": [1]}',
    ],
)
def test_a_state_that_envwrap_cannot_have_written_is_refused(text):
    with pytest.raises((ValueError, TypeError)):
        unpack_state(text)
