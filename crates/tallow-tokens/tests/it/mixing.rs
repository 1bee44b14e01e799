use tallow_loader::{Order, Shard};
use tallow_tokens::{Pack, TokenDataset, TokenSource};

use crate::{EOS, Folder, documents, epoch, rows_of, u16s};

/// Sources of 90 and of 10 rows of 4.
fn two_sources() -> Folder {
    let folder = Folder::new();
    folder.write("web.bin", u16s(&Vec::from_iter(1000..1361)));
    folder.megatron("code", &[vec![Vec::from_iter(2000..2041)]]);
    folder
}

#[test]
fn shares_are_exact_at_every_row_and_repeats_are_reported() {
    let folder = two_sources();
    let sources = [(folder.path("web.bin"), 0.7), (folder.path("code"), 0.3)];
    let tokens = TokenDataset::mix(sources, folder.config(4).with_shuffle(true)).unwrap();
    let rows = epoch(&tokens.train().unwrap());
    assert_eq!(rows.len(), 100);
    for count in 0..=100 {
        let of_code = rows[..count].iter().filter(|row| row.source == 1).count();
        assert!((of_code as f64 - 0.3 * count as f64).abs() < 1.0);
    }
    assert!(rows.iter().all(|row| row.ids[0] as usize / 1000 == row.source + 1));
    for number in 90..100 {
        assert_eq!(rows.iter().filter(|row| row.number == number).count(), 3);
    }
    let repeats = tokens.sources().into_iter().map(|source| format!("{:.3}", source.repeats));
    assert_eq!(Vec::from_iter(repeats), ["0.778", "3.000"]);

    let mut once = epoch(&tokens.unweighted().train().unwrap());
    once.sort_by_key(|row| row.number);
    assert!(once.iter().map(|row| row.number).eq(0..100));
}

#[test]
fn a_mixture_s_cursor_resumes_on_other_ranks() {
    let folder = Folder::new();
    let web = folder.write("web.bin", u16s(&documents(1, 200, 20).concat()));
    let code = folder.datatrove("code.ds", &documents(2, 15, 30));
    for (pack, order) in
        [(Pack::Concat, Order::Full), (Pack::Concat, Order::Blocks), (Pack::Fit, Order::Full)]
    {
        let config =
            folder.config(8).with_eos(EOS).with_shuffle(true).with_pack(pack).with_order(order);
        let rank = |rank, ranks, weight| {
            let config = config.clone().with_shard(Shard::new(rank, ranks).unwrap());
            let sources = [(&web, weight), (&code, 0.3)];
            TokenDataset::mix(sources, config.with_batch_size(12 / ranks)).unwrap().train().unwrap()
        };
        let step = |ranks: &mut [tallow_loader::Batches<_>]| {
            let mut rows = Vec::new();
            for batches in ranks {
                rows.extend(rows_of(&batches.next()?.unwrap()));
            }
            rows.sort_by_key(|row| row.number);
            Some(rows)
        };
        let mut alone = [rank(0, 1, 0.7).epochs(0..2)];
        let mut two = [0, 1].map(|own| rank(own, 2, 0.7).epochs(0..2));
        for _ in 0..5 {
            assert_eq!(step(&mut two).unwrap(), step(&mut alone).unwrap());
        }
        let cursor = two[1].cursor();
        let mut three =
            [0, 1, 2].map(|own| rank(own, 3, 0.7).epochs(0..2).resume(&cursor).unwrap());
        let rest = Vec::from_iter(std::iter::from_fn(|| step(&mut three)));
        assert!(rest.len() > 20 && rest == Vec::from_iter(std::iter::from_fn(|| step(&mut alone))));
        let error = rank(0, 1, 0.6).epochs(0..2).resume(&cursor).unwrap_err();
        assert!(matches!(error, tallow_loader::Error::ForeignCursor { .. }), "{error}");
    }
}

#[test]
fn the_held_out_share_is_the_end_of_each_source() {
    let folder = two_sources();
    let sources = [(folder.path("web.bin"), 1.0), (folder.path("code"), 1.0)];
    let tokens = TokenDataset::mix(sources, folder.config(4).with_validation(0.2)).unwrap();
    let held_out = epoch(&tokens.validation().unwrap());
    let labels = held_out.iter().flat_map(|row| row.ids[1..].to_vec());
    assert!(labels.eq((1289..1361).chain(2033..2041)));
    let train = epoch(&tokens.unweighted().train().unwrap());
    assert!(train.iter().flat_map(|row| &row.ids).all(|id| matches!(id, ..1288 | 2000..2032)));
}

#[test]
fn files_named_for_validation_or_a_test_are_not_trained_on() {
    let folder = Folder::new();
    let names = ["interval.bin", "test/0.bin", "train.bin", "val.bin", "web_val_000000.bin"];
    for (id, name) in (1..).zip(names) {
        folder.write(&format!("test-data/{name}"), u16s(&[id; 4]));
    }
    folder.write("test-data/train_shuffle_idx.npy", u16s(&[6; 4]));
    folder.write("test-data/web/x_unshuffled.ds", u16s(&[7; 4]));
    folder.write("test-data/web/x_shuffled.ds", u16s(&[8; 4]));
    let ids = |loader| {
        let mut ids = Vec::from_iter(epoch(&loader).into_iter().flat_map(|row| row.ids));
        ids.dedup();
        ids
    };
    let open = |name| TokenDataset::open(folder.path(name), folder.config(1)).unwrap();
    assert_eq!(ids(open("test-data").train().unwrap()), [1, 3, 8]);
    assert_eq!(ids(open("test-data").validation().unwrap()), [4, 5]);
    assert_eq!(ids(open("test-data/val.bin").train().unwrap()), [4]);
    assert_eq!(ids(open("test-data").test().unwrap()), [2]);
    let refusal = open("test-data/test").validation().unwrap_err().to_string();
    assert!(refusal.contains("has no val split: set `validation`"), "{refusal}");
}

#[test]
fn a_weight_is_told_from_a_folder_s_name() {
    let folder = two_sources();
    let parse = |name| folder.path(name).to_str().unwrap().parse::<TokenSource>();
    folder.write("year=2024/a.bin", [1, 0]);
    assert_eq!(parse("year=2024"), Ok(TokenSource::new(folder.path("year=2024"))));
    assert_eq!(parse("year=2024=0.5"), Ok((folder.path("year=2024"), 0.5).into()));
    assert_eq!(parse("web.bin=0,5").unwrap_err(), "the weight \"0,5\" is no number from 0 up");
    assert_eq!(parse("web.bin=-1").unwrap_err(), "the weight \"-1\" is no number from 0 up");

    let failure = |sources: [&'static str; 2], seq_len| {
        let tokens =
            TokenDataset::mix(sources.map(|name| parse(name).unwrap()), folder.config(seq_len));
        tokens.and_then(|tokens| tokens.train()).unwrap_err().to_string()
    };
    assert!(failure(["web.bin=1", "code"], 4).contains("all sources or none"));
    assert!(failure(["web.bin=1", "code=1"], 41).contains("code: 41 tokens for training"));
}
