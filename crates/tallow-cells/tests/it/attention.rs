use ndarray::array;
use tallow_cells::{Hdf5Names, import_hdf5};
use tallow_delta::{DeltaCache, WriterConfig};

use crate::{fails, write};

#[test]
fn imports_attention_under_any_names() {
    let (dir, path) = write(&[("cell", &["a", "b"])], &["F", "G"], |file| {
        file.create_dataset("v").with_f32_data(&[1.0, 2.0, 0.0, 4.0]).with_shape(&[2, 2, 1]);
        file.create_dataset("indices").with_u16_data(&[1, 0, 9, 1]).with_shape(&[2, 2, 1]);
    });
    let out = dir.path().join("cache");
    let import =
        |names: Hdf5Names| import_hdf5(&path, &names, &out, WriterConfig::default(), |_, _| {});
    fails(
        import(Hdf5Names::default()),
        "no dataset \"values\"; there are \"indices\", \"obs\", \"v\"",
    );
    import(Hdf5Names::default().with_values("v").with_cells("obs/cell").with_genes("var/gene"))
        .unwrap();
    let cache = DeltaCache::open(&out).unwrap();
    assert_eq!(
        cache.lookup_delta(&["a"], &["b"], &[0, 1]).unwrap(),
        array![[[0.0, -1.0], [-2.0, 4.0]]]
    );
    assert_eq!(cache.gene_names().unwrap(), ["F", "G"]);
}
