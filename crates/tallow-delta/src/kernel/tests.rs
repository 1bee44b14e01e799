use half::f16;
use tallow_loader::Rng;

use super::*;

type Pair<'a> = [Matrix<'a, u16, f16>; 2];

/// The first row has `first` entries, so that the others begin at every alignment.
fn matrix(genes: usize, first: usize, rng: &mut Rng) -> Vec<u32> {
    let mut rows = Vec::<u16>::new();
    let mut ends = Vec::new();
    for gene in 0..genes {
        let mut all: Vec<_> = (0..genes as u16).collect();
        let columns = rng.choose(&mut all, if gene == 0 { first } else { gene % 70 + 1 });
        columns.sort_unstable();
        rows.extend_from_slice(columns);
        rows.extend(columns.iter().map(|_| f16::from_f64(rng.normal()).to_bits()));
        ends.push(rows.len() as u32 / 2);
    }
    rows.chunks(2).map(|pair| u32::from(pair[0]) | u32::from(pair[1]) << 16).chain(ends).collect()
}

/// Holds a kernel to the plain one's bits, at every length and alignment.
fn assert_same_as_plain(run: impl Fn(&mut Kernel<'_, u16, f16>, Pair<'_>, &mut [[f32; 4]])) {
    let mut rng = Rng::new(&[1]);
    // With more genes, a row's columns lie further apart than one window of the bitmap.
    for (genes, first) in (0..32).map(|first| (70, first)).chain([(1100, 0), (4000, 1)]) {
        let cells = [(); 2].map(|()| matrix(genes, first, &mut rng));
        let pair = [0, 1].map(|cell| {
            Matrix::<u16, f16>::new(bytemuck::cast_slice(&cells[cell]), genes).unwrap()
        });
        assert!(pair.iter().all(Matrix::is_sound));
        for width in [2, 7, 8, 9, 33, genes / 2, genes] {
            let mut all: Vec<_> = (0..genes as u32).collect();
            let subset = Subset::new(rng.choose(&mut all, width), genes).unwrap();
            let mut fast = vec![[9.0; 4]; width];
            let mut plain = vec![[7.0; 4]; width];
            run(&mut Kernel::new(&subset), pair, &mut fast);
            Kernel::new(&subset).run_with(
                pair,
                &mut plain,
                keep,
                |_| {},
                f16::widen,
                reduce::moments,
            );
            assert_eq!(fast, plain);
        }
    }
}

#[test]
fn the_kernel_that_is_chosen_gives_the_plain_one_s_bits() {
    assert_same_as_plain(|kernel, pair, stats| kernel.run(pair, stats));
}

#[test]
#[cfg(target_arch = "x86_64")]
fn the_avx2_kernel_gives_the_plain_one_s_bits() {
    assert_same_as_plain(|kernel, pair, stats| {
        assert!(avx2::run(kernel, pair, stats), "this test needs a processor with AVX2");
    });
}

#[test]
#[cfg(target_arch = "x86_64")]
#[ignore = "needs AVX-512; where there is any, the test of the chosen kernel covers it"]
fn the_avx512_kernel_gives_the_plain_one_s_bits() {
    assert_same_as_plain(|kernel, pair, stats| {
        assert!(avx512::run(kernel, pair, stats), "this test needs a processor with AVX-512");
    });
}
