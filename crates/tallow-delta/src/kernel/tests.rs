use half::f16;
use tallow_loader::Rng;

use super::*;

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

#[test]
fn the_fast_kernel_gives_the_plain_one_s_bits_at_every_length_and_alignment() {
    let mut rng = Rng::new(&[1]);
    // With more genes, a row's columns lie further apart than one window of the bitmap.
    for (genes, first) in (0..32).map(|first| (70, first)).chain([(1100, 0), (4000, 1)]) {
        let cells = [(); 2].map(|()| matrix(genes, first, &mut rng));
        let pair = [0, 1].map(|cell| {
            Matrix::<u16, f16>::new(bytemuck::cast_slice(&cells[cell]), genes).unwrap()
        });
        assert!(pair.iter().all(Matrix::is_sound));
        for width in [2, 7, 8, 9, 33, genes] {
            let mut all: Vec<_> = (0..genes as u32).collect();
            let subset = Subset::new(rng.choose(&mut all, width), genes).unwrap();
            let mut fast = vec![[9.0; 4]; width];
            let mut plain = vec![[7.0; 4]; width];
            Kernel::new(&subset).run(pair, &mut fast);
            Kernel::new(&subset).run_with(
                pair,
                &mut plain,
                keep,
                |_| {},
                f16::widen,
                reduce::moments,
            );
            assert_eq!(fast, plain);
            #[cfg(target_arch = "x86_64")]
            if let mut older = vec![[9.0; 4]; width]
                && avx2::run(&mut Kernel::new(&subset), pair, &mut older)
            {
                assert_eq!(older, plain);
            }
        }
    }
}
