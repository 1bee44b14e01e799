use std::fs;

use hdf5_pure::{AttrValue, FileBuilder};
use tallow_anndata::{AnnData, Error};

use crate::{fails, group, write};

fn sparse(
    kind: &str,
    indptr: &[i32],
    indices: &[i64],
    data: &[f64],
) -> impl FnOnce(&mut FileBuilder) {
    move |file| {
        group(file, "X", |group| {
            group.set_attr("encoding-type", AttrValue::VarLenString(kind.into()));
            group.set_attr("shape", AttrValue::I64Array(vec![2, 3]));
            group.create_dataset("indptr").with_i32_data(indptr);
            group.create_dataset("indices").with_i64_data(indices).with_chunks(&[2]).with_lzf();
            group.create_dataset("data").with_f64_data(data).with_chunks(&[2]).with_deflate(4);
        })
    }
}

fn rows(path: &std::path::Path) -> Result<(Vec<[f32; 3]>, usize, f64), Error> {
    let expression = AnnData::open(path)?.expression(None)?;
    let mut rows = vec![[0.0; 3]; 2];
    for (cell, row) in rows.iter_mut().enumerate() {
        for (gene, value) in expression.row(cell) {
            row[gene as usize] = value;
        }
    }
    Ok((rows, expression.nonzero(), expression.sum()))
}

fn read(matrix: impl FnOnce(&mut FileBuilder)) -> Result<(Vec<[f32; 3]>, usize, f64), Error> {
    rows(&write(&[("cell", &["a", "b"])], &["F", "G", "H"], matrix).1)
}

#[test]
fn every_layout_gives_the_same_rows_and_repeats_add_up() {
    let expected = (vec![[1.0, 0.0, 5.0], [0.0, 0.0, -2.0]], 3, 4.0);
    let csr =
        sparse("csr_matrix", &[0, 3, 6], &[2, 0, 2, 1, 2, 1], &[2.0, 1.0, 3.0, 7.0, -2.0, -7.0]);
    assert_eq!(read(csr).unwrap(), expected);
    assert_eq!(
        read(sparse("csc_matrix", &[0, 1, 2, 4], &[0, 1, 1, 0], &[1.0, 0.0, -2.0, 5.0])).unwrap(),
        expected
    );
    let dense = |file: &mut FileBuilder| {
        _ = file.create_dataset("X").with_i8_data(&[1, 0, 5, 0, 0, -2]).with_shape(&[2, 3])
    };
    assert_eq!(read(dense).unwrap(), expected);
}

#[test]
fn a_wrong_matrix_is_named_with_its_place() {
    fails(
        read(sparse("csr_matrix", &[0, 1, 2], &[0, 3], &[1.0; 2])),
        "X/indices: cell 1 has gene 3, but there are 3",
    );
    fails(read(sparse("csr_matrix", &[0, 1, 2], &[-1, 0], &[1.0; 2])), "cell 0 has gene -1");
    fails(
        read(sparse("csr_matrix", &[0, 1, 2], &[0, 2], &[1.0, f64::NAN])),
        "X/data: cell 1, gene 2 is NaN",
    );
    for indptr in [&[0, 2, 1][..], &[0, 1, 3], &[1, 1, 2], &[0, 2]] {
        fails(
            read(sparse("csr_matrix", indptr, &[0, 1], &[1.0; 2])),
            "X/indptr: it must be 3 numbers that rise",
        );
    }
    fails(
        read(sparse("csr_matrix", &[0, 1, 1], &[0, 1], &[1.0; 2])),
        "X/indptr: it ends at 1 of 2 values",
    );
    fails(
        read(sparse("csc_matrix", &[0, 1, 1, 1], &[0, 1], &[1.0; 2])),
        "X/indptr: it ends at 1 of 2 values",
    );
    fails(
        read(sparse("csr_matrix", &[0, 1, 2], &[0, 1, 2], &[1.0; 2])),
        "X/indices: it has 3 indices for 2 values",
    );
    fails(read(sparse("coo", &[0], &[0, 1], &[1.0; 2])), "its encoding is coo");
    fails(
        read(|file| _ = file.create_dataset("X").with_i8_data(&[0; 6]).with_shape(&[3, 2])),
        "its shape is [3, 2]",
    );
    fails(read(|_| {}), "there is no layer \"X\"");
}

#[test]
fn a_damaged_file_gives_an_error_and_never_a_panic() {
    let matrix = sparse("csr_matrix", &[0, 1, 2], &[0, 2], &[1.0, 2.0]);
    let (_dir, path) = write(&[("cell", &["a", "b"])], &["F", "G", "H"], matrix);
    let whole = fs::read(&path).unwrap();
    let expected = rows(&path).unwrap();
    for length in (0..whole.len()).step_by(13) {
        fs::write(&path, &whole[..length]).unwrap();
        match rows(&path) {
            Ok(found) => assert_eq!(found, expected),
            error => fails(error, "screen.h5ad: "),
        }
    }
    fs::write(&path, "<!DOCTYPE html>").unwrap();
    fails(rows(&path), "expected an HDF5 file, found an HTML page");
}

#[test]
fn large_integer_names_stay_apart() {
    let folder = tempfile::tempdir().unwrap();
    let mut file = FileBuilder::new();
    for name in ["obs", "var"] {
        let mut frame = file.create_group(name);
        frame.create_dataset("_index").with_i64_data(&[1 << 53, (1 << 53) + 1, -1]);
        file.add_group(frame.finish());
    }
    file.write(folder.path().join("ids.h5ad")).unwrap();
    let data = AnnData::open(folder.path().join("ids.h5ad")).unwrap();
    assert_eq!(data.cell_names(), ["9007199254740992", "9007199254740993", "-1"]);
}

#[test]
fn a_null_x_is_no_matrix_and_the_error_lists_the_layers() {
    let (_dir, path) = write(&[("cell", &["a", "b"])], &["F"], |file| {
        let null = file.create_dataset("X").with_f32_data(&[0.0]).with_shape(&[]);
        null.set_attr("encoding-type", AttrValue::VarLenString("null".into()));
        group(file, "layers", |layers| {
            layers.create_dataset("counts").with_u8_data(&[3, 4]).with_shape(&[2, 1]);
        });
    });
    let data = AnnData::open(path).unwrap();
    fails(data.expression(None), "there is no layer \"X\"; there are \"counts\"");
    assert_eq!(data.expression(Some("counts")).unwrap().sum(), 7.0);
}

#[test]
fn mudata_is_named_with_its_modalities() {
    let (dir, path) = write(&[("cell", &["a", "b"])], &["F"], |file| {
        group(file, "mod", |modalities| {
            for name in ["rna", "adt"] {
                let modality = modalities.create_group(name);
                modalities.add_group(modality.finish());
            }
        });
    });
    let message = "it is MuData, with the modalities \"adt\", \"rna\"";
    fails(AnnData::open(&path), message);
    fs::rename(path, dir.path().join("screen.h5mu")).unwrap();
    fails(AnnData::open(dir.path()), message);
}
