use half::f16;
use ndarray::{Array2, Axis, array};
use tallow_delta::{DeltaCache, DeltaWriter, Precision, WriterConfig};
use tallow_loader::Rng;

use crate::{fails, write};

fn dense_stats(row: &[f64]) -> [f64; 4] {
    let mean = row.iter().sum::<f64>() / row.len() as f64;
    let spread = row.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / (row.len() - 1) as f64;
    let extreme = |pick| row.iter().copied().reduce(pick).unwrap();
    [mean, spread.sqrt(), extreme(f64::max as fn(_, _) -> _), extreme(f64::min)]
}

/// Holds every pair of cells, a cell with itself too, against the dense computation.
fn verify(cells: &[Array2<f32>], precision: Precision, genes: &[u32]) {
    let (_dir, path) = write(cells, precision, None);
    let cache = DeltaCache::open(path).unwrap();
    let stored = |x: f32| if precision == Precision::F16 { f16::from_f32(x).into() } else { x };
    let places: Vec<_> = genes.iter().map(|&gene| gene as usize).collect();
    let within =
        |cell: usize| cells[cell].select(Axis(0), &places).select(Axis(1), &places).mapv(stored);
    let pairs: Vec<_> = ndarray::indices((cells.len(), cells.len())).into_iter().collect();
    let (sources, targets): (Vec<_>, Vec<_>) =
        pairs.iter().map(|(a, b)| (a.to_string(), b.to_string())).unzip();
    let deltas = cache.lookup_delta(&sources, &targets, genes).unwrap();
    let stats = cache.row_stats(&sources, &targets, genes).unwrap();
    for (pair, &(source, target)) in pairs.iter().enumerate() {
        let delta = within(target) - within(source);
        assert_eq!(deltas.index_axis(Axis(0), pair), delta);
        for (gene, row) in delta.outer_iter().enumerate() {
            for (which, expected) in
                dense_stats(&row.mapv(f64::from).to_vec()).into_iter().enumerate()
            {
                let found = f64::from(stats[(pair, gene, which)]);
                assert!(
                    (found - expected).abs() <= 2e-7 * expected.abs() + 1e-13,
                    "{which} of {row}: {found}, not {expected}"
                );
            }
        }
    }
}

#[test]
fn random_matrices_of_any_density_equal_the_dense_computation() {
    for seed in 0..120 {
        let mut rng = Rng::new(&[seed]);
        let genes = 2 + rng.below(45);
        let density = [0.02, 0.3, 0.7, 0.97, 1.0][seed as usize % 5];
        let (centre, spread) = [(0.0, 1.0), (-5.0, 1.0), (1000.0, 1e-3), (0.0, 1e-6)][rng.below(4)];
        let mut cell = || {
            Array2::from_shape_simple_fn((genes, genes), || {
                if rng.uniform() < density { (centre + spread * rng.normal()) as f32 } else { 0.0 }
            })
        };
        let cells = [cell(), cell(), Array2::zeros((genes, genes))];
        let mut all = (0..genes as u32).collect::<Vec<_>>();
        let width = 2 + rng.below(genes);
        let subset = rng.choose(&mut all, width);
        verify(&cells, Precision::F16, subset);
        verify(&cells, Precision::F32, subset);
    }
}

#[test]
fn top_k_keeps_the_largest_by_magnitude_and_the_first_among_equals() {
    let cells =
        [Array2::zeros((3, 3)), array![[1.0, -3.0, 2.0], [1.0, 1.0, -1.0], [0.0, 0.0, 4.0]]];
    let (_dir, path) = write(&cells, Precision::F16, Some(2));
    let cache = DeltaCache::open(path).unwrap();
    let kept = array![[[0.0, -3.0, 2.0], [1.0, 1.0, 0.0], [0.0, 0.0, 4.0]]];
    assert_eq!((cache.lookup_delta(&["0"], &["1"], &[0, 1, 2]).unwrap(), cache.top_k()), (kept, 2));
}

#[test]
fn serves_genes_on_both_sides_of_sixteen_bits() {
    let dir = tempfile::tempdir().unwrap();
    for (genes, precision) in
        [(65_536, Precision::F16), (65_537, Precision::F16), (70_000, Precision::F32)]
    {
        let path = dir.path().join("cache");
        let last = genes as u32 - 1;
        let mut config = WriterConfig::default();
        config.precision = precision;
        let mut writer = DeltaWriter::create(&path, genes, config).unwrap();
        for (name, entries) in
            [("a", &[(last, 1.0)][..]), ("b", &[(last, 4.0), (0, -1.0), (9, 7.0)])]
        {
            let mut cell = writer.cell(name).unwrap();
            (0..genes).try_for_each(|_| cell.sparse_row(entries.iter().copied())).unwrap();
            cell.finish().unwrap();
        }
        writer.finish().unwrap();
        let stats = DeltaCache::open(path).unwrap().row_stats(&["a"], &["b"], &[last, 0]).unwrap();
        assert_eq!(stats.as_slice().unwrap(), [[1.0, 8f32.sqrt(), 3.0, -1.0]; 2].concat());
    }
}

#[test]
fn wrong_requests_are_errors() {
    let (_dir, path) = write(&[Array2::eye(3)], Precision::F16, None);
    let cache = DeltaCache::open(path).unwrap();
    fails(cache.row_stats(&["0"], &["x"], &[0, 1]), "there is no cell \"x\"");
    fails(cache.row_stats(&["0"], &["0"], &[1, 2, 1]), "gene 1 is in the subset twice");
    fails(cache.row_stats(&["0"], &["0"], &[1]), "at least two genes");
    fails(cache.lookup_delta(&["0"], &["0"], &[1, 3]), "there is no gene 3");
    fails(cache.row_stats(&["0", "0"], &["0"], &[0, 1]), "2 sources cannot pair with 1");
    assert_eq!(cache.row_stats(&[""; 0], &[""; 0], &[0, 1]).unwrap().dim(), (0, 2, 4));
}
