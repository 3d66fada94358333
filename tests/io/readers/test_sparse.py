"""Sparse matrices in every container come as CSR rows with SciPy's values."""

import gzip
import tracemalloc

import anndata
import h5py
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.io import mmwrite, savemat

from hisosom_cli.errors import InputError
from hisosom_cli.io.readers import Roles, source_files
from hisosom_cli.io.readers import sparse as sparse_reader
from support.reading import open_training, query, read, source_of

MATRIX = sparse.random_array((40, 9), density=0.2, rng=0, format="csr")
KINDS = ["csr.npz", "csc.npz", "coo.npz", "csr.h5ad", "csc.h5ad", "5.mat", "73.mat", "10x.h5"]


def save(folder, kind, matrix):
    path, (layout, ending) = folder / kind, kind.split(".")
    if ending == "npz":
        sparse.save_npz(path, matrix.asformat(layout))
    elif ending == "h5ad":
        anndata.AnnData(matrix.asformat(layout)).write_h5ad(path)
    elif layout == "5":
        savemat(path, {"X": matrix}, do_compression=True)
    elif layout == "73":
        with h5py.File(path, "w", userblock_size=512) as file:
            turned = matrix.tocsc()
            file["X/data"], file["X/ir"] = turned.data, turned.indices.astype("u8")
            file["X/jc"] = turned.indptr.astype("u8")
            file["X"].attrs.update(MATLAB_class=b"double", MATLAB_sparse=matrix.shape[0])
    elif layout == "10x":
        with h5py.File(path, "w") as file:
            for name in ("data", "indices", "indptr"):
                file[f"matrix/{name}"] = getattr(matrix, name)
            file["matrix/shape"] = matrix.shape[::-1]
            file["matrix/barcodes"] = np.arange(matrix.shape[0]).astype("S")
    else:
        return matrix.asformat(layout)
    return path


@pytest.mark.parametrize("slab", [7, 1000])
@pytest.mark.parametrize("kind", [*KINDS, "bsr.npz", "csc.memory", "lil.memory"])
def test_rows_or_columns_as_samples(tmp_path, monkeypatch, kind, slab):
    monkeypatch.setattr(sparse_reader, "SLAB_VALUES", slab)
    given = save(tmp_path, kind, MATRIX)
    schema, x, *_ = read(given)
    assert schema.sparse
    assert_array_equal(x.toarray(), MATRIX.toarray())
    assert_array_equal(read(given, transpose=True)[1].toarray(), MATRIX.toarray().T)
    assert_array_equal(query(given, schema).x.toarray(), MATRIX.toarray())


def test_columns_roles_and_dense_neighbours(tmp_path):
    dense, path = MATRIX.toarray(), tmp_path / "t.mat"
    savemat(path, {"X": MATRIX, "Y": dense[:, :2] + 1, "label": np.arange(40) % 2})
    roles = Roles(columns=("X7", "Y1", "X2"), weight="X3")
    _, x, label, _, weight = read(path, roles, key=("X", "Y"))
    assert_array_equal(x.toarray(), np.c_[dense[:, 7], dense[:, 1] + 1, dense[:, 2]])
    assert_array_equal(weight, dense[:, 3])
    assert "".join(label) == "01" * 20
    assert_array_equal(query(MATRIX, read(dense + 1)[0]).x, dense)


def test_logical(tmp_path):
    x = read(save(tmp_path, "5.mat", MATRIX > 0.5))[1]
    assert x.dtype == "f4"
    assert_array_equal(x.toarray(), MATRIX.toarray() > 0.5)


def test_repeated_entries_add_up_and_the_users_matrix_is_untouched():
    matrix = sparse.csr_array(([1.0, 2, 4], [1, 0, 1], [0, 3, 3]), shape=(2, 2))
    assert_array_equal(read(matrix)[1].toarray(), [[2, 5], [0, 0]])
    assert matrix.data.tolist() == [1, 2, 4]


@pytest.mark.parametrize(
    "part", [{"indices": [0, 9]}, {"indptr": [0, 3, 2]}, {"indptr": [0, 1, 5]}]
)
def test_indices_outside_the_matrix(tmp_path, part):
    sound = {"data": [1.0, 2], "indices": [0, 1], "indptr": [0, 1, 2], "shape": [2, 2]}
    np.savez(tmp_path / "t.npz", format="csr", **sound | part)
    with pytest.raises(InputError, match=r"t\.npz is damaged"):
        read(tmp_path / "t.npz")


@pytest.mark.parametrize("kind", ["csr.npz", "csc.h5ad", "5.mat"])
def test_never_dense(tmp_path, kind):
    matrix = sparse.eye_array(20_000, format="csr")
    source = source_of(save(tmp_path, kind, matrix))
    tracemalloc.start()
    total = sum(block.x.sum() for block in open_training(source, Roles()).blocks)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert total == 20_000
    assert peak < 30e6


def save_10x(folder, order, kind):
    """Genes by cells. The first two genes have one symbol."""
    genes = np.array([(f"ENS{n}", f"G{max(n, 1)}") for n in range(9)])[order]
    barcodes, matrix = [f"AAC{n}-1" for n in range(40)], MATRIX[:, order]
    folder.mkdir()
    if kind == "h5":
        with h5py.File(path := save(folder, "10x.h5", matrix), "a") as file:
            del file["matrix/barcodes"]
            file["matrix/barcodes"] = np.array(barcodes, "S")
            file["matrix/features/id"], file["matrix/features/name"] = genes.T.astype("S")
        return path
    with gzip.open(folder / "matrix.mtx.gz", "wb") as file:
        mmwrite(file, matrix.T)
    (folder / "features.tsv").write_text("".join(f"{a}\t{b}\tGene Expression\n" for a, b in genes))
    (folder / "barcodes.tsv.gz").write_bytes(gzip.compress("\n".join(barcodes).encode()))
    return folder


@pytest.mark.parametrize("kind", ["h5", "mtx"])
def test_10x_cells_are_rows_and_genes_are_matched_by_name(tmp_path, kind):
    path = save_10x(tmp_path / "a", np.arange(9), kind)
    schema, x, _, ids, _ = read(path)
    assert (schema.names[:3], ids[3]) == (["G1 (ENS0)", "G1 (ENS1)", "G2"], "AAC3-1")
    assert_array_equal(x.toarray(), MATRIX.toarray())
    other = save_10x(tmp_path / "b", np.arange(9)[::-1], kind)
    assert_array_equal(query(other, schema).x.toarray(), MATRIX.toarray())
    assert len(source_files([path])) == (3 if kind == "mtx" else 1)


@pytest.mark.parametrize("name", ["t.mtx", "t.txt"])
def test_matrix_market(tmp_path, name):
    with (tmp_path / name).open("wb") as file:
        mmwrite(file, MATRIX)
    assert_array_equal(read(tmp_path / name)[1].toarray(), MATRIX.toarray())


def test_what_a_library_loads_whole_is_refused_beyond_the_memory(tmp_path):
    mmwrite(tmp_path / "t.mtx", MATRIX)
    savemat(tmp_path / "t.mat", {"X": np.zeros((100, 100))}, do_compression=True)
    (tmp_path / "t.svm").write_text("1 1:5\n" * 300)
    for name in ("t.mtx", "t.mat", "t.svm", save(tmp_path, "coo.npz", MATRIX)):
        with pytest.raises(InputError, match="loaded whole"):
            read(tmp_path / name, memory=2000)
