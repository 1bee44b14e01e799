use std::fs;

use serde_json::json;
use tallow_loader::{Cursor, Order};
use tallow_tokens::{Pack, TokenDataset};

use crate::{EOS, Folder, Row, documents, epoch, u16s};

/// Positions and segments, worked out token by token.
fn by_eos(inputs: &[u32]) -> (Vec<u32>, Vec<u32>) {
    let mut found = vec![(0, 1)];
    for &before in &inputs[..inputs.len() - 1] {
        let (position, segment) = *found.last().unwrap();
        found.push(if before == EOS { (0, segment + 1) } else { (position + 1, segment) });
    }
    found.into_iter().unzip()
}

fn pieces_of(row: &Row) -> Vec<Vec<u32>> {
    let stored = 1 + row.mask.iter().filter(|&&counts| counts == 1).count();
    row.ids[..stored].split_inclusive(|&id| id == EOS).map(Vec::from).collect()
}

#[test]
fn concat_makes_every_token_a_label_once_across_files() {
    for seed in 0..20 {
        let folder = Folder::new();
        let ids = documents(seed, 30, 40).concat();
        for (number, part) in ids.chunks(7 + 9 * seed as usize).enumerate() {
            folder.write(&format!("web/{number:03}.bin"), u16s(part));
        }
        let seq_len = 1 + 3 * seed as usize;
        let config = folder.config(seq_len).with_eos(EOS).with_map_bytes(seed << 20);
        let tokens = TokenDataset::open(folder.path("web"), config).unwrap();
        let rows = epoch(&tokens.train().unwrap());
        let expected: Vec<_> = ids.windows(seq_len + 1).step_by(seq_len).collect();
        assert_eq!(Vec::from_iter(rows.iter().map(|row| &row.ids[..])), expected);
        assert_eq!(tokens.sources()[0].left_over as usize, ids.len() - 1 - rows.len() * seq_len);
        for row in rows {
            assert_eq!((row.positions, row.segments), by_eos(&row.ids[..seq_len]));
        }
    }
}

#[test]
fn best_fit_is_as_worked_out_by_hand() {
    let folder = Folder::new();
    let lengths = [3, 10, 5, 4, 1, 4];
    let documents = Vec::from_iter((1..).zip(lengths).map(|(id, length)| vec![id; length]));
    let config = folder.config(7).with_pack(Pack::Fit).with_pad_id(9);
    let tokens = TokenDataset::open(folder.datatrove("a.ds", &documents), config).unwrap();
    let loader = tokens.train().unwrap();
    let rows = epoch(&loader);
    let expected = [
        [2, 2, 2, 2, 2, 2, 2, 2],
        [3, 3, 3, 3, 3, 1, 1, 1],
        [4, 4, 4, 4, 6, 6, 6, 6],
        [2, 2, 5, 9, 9, 9, 9, 9],
    ];
    assert_eq!(Vec::from_iter(rows.iter().map(|row| row.ids.clone())), expected);
    assert_eq!(rows[3].mask, [1, 1, 0, 0, 0, 0, 0]);
    assert_eq!(rows[3].positions, [0, 1, 0, 0, 0, 0, 0]);
    assert_eq!(rows[3].segments, [1, 1, 2, 0, 0, 0, 0]);
    assert_eq!(tokens.sources()[0].padding, 5.0 / 32.0);
    let stretches = loader.dataset().locate(3).unwrap().into_iter().map(|(_, tokens)| tokens);
    assert_eq!(Vec::from_iter(stretches), [11..13, 22..23]);
}

#[test]
fn fit_has_each_document_once_and_splits_only_long_ones() {
    for (seed, count) in [(0, 1), (1, 40), (2, 40), (3, 4000)] {
        let folder = Folder::new();
        let mut documents = documents(seed, count, 40);
        documents.iter_mut().flatten().filter(|id| **id != EOS).for_each(|id| *id = 1 + *id % 9999);
        let ids = documents.concat();
        folder.write("bare/0.bin", u16s(&ids[..ids.len() / 2 + 1]));
        folder.write("bare/1.bin", u16s(&[&ids[ids.len() / 2 + 1..], &[EOS]].concat()));
        documents.push(vec![EOS]);
        folder.datatrove("listed.ds", &documents);

        let config = folder.config(24).with_pack(Pack::Fit).with_batch_size(64);
        let open = |name, config| TokenDataset::open(folder.path(name), config).unwrap();
        let rows = epoch(&open("bare", config.clone().with_eos(EOS)).train().unwrap());
        assert_eq!(rows, epoch(&open("listed.ds", config.clone()).train().unwrap()));
        let mut expected: Vec<_> = documents.iter().flat_map(|ids| ids.chunks(25)).collect();
        expected.sort();

        let split = open("bare", config.with_eos(EOS).with_validation(0.3));
        let held_out = split.validation().map_or(vec![], |loader| epoch(&loader));
        for rows in [rows, [epoch(&split.train().unwrap()), held_out].concat()] {
            let mut found: Vec<_> = rows.iter().flat_map(pieces_of).collect();
            found.sort();
            assert!(found == expected, "seed {seed}");
        }
    }
}

#[test]
fn more_pieces_than_a_group_holds_are_all_there() {
    let folder = Folder::new();
    let ids: Vec<_> = (0..300_000).flat_map(|number| [1 + number % 60_000, EOS]).collect();
    let config = folder.config(1999).with_pack(Pack::Fit).with_eos(EOS).with_segments(false);
    // With every second id 0, they look like 32-bit ids.
    let config = config.with_trust_dtype(true);
    let tokens = TokenDataset::open(folder.write("a.bin", u16s(&ids)), config).unwrap();
    let rows = epoch(&tokens.train().unwrap());
    assert_eq!(rows.len(), 263 + 38);
    assert!(rows.iter().flat_map(pieces_of).flatten().eq(ids));
}

#[test]
fn an_id_may_begin_documents_and_a_loss_file_hides_labels() {
    let folder = Folder::new();
    let path = folder.write("a.ds", u16s(&[9, 1, 2, 9, 3, 9, 4]));
    folder.write("a.ds.loss", [1, 0, 1, 1, 1, 0, 1]);
    let tokens = TokenDataset::open(&path, folder.config(6).with_bos(9)).unwrap();
    let [row] = epoch(&tokens.train().unwrap()).try_into().unwrap();
    assert_eq!((row.positions, row.mask), (vec![0, 1, 2, 0, 1, 0], vec![0, 1, 1, 1, 0, 1]));

    let config = folder.config(4).with_pack(Pack::Fit);
    assert!(TokenDataset::open(&path, config.clone()).unwrap_err().to_string().contains("`eos`"));
    let rows = epoch(&TokenDataset::open(&path, config.with_bos(9)).unwrap().train().unwrap());
    assert_eq!((&rows[0].ids, &rows[0].mask), (&vec![9, 1, 2, 9, 3], &vec![0, 1, 1, 1]));
    assert_eq!((&rows[1].ids, &rows[1].mask), (&vec![9, 4, 0, 0, 0], &vec![1, 0, 0, 0]));
}

#[test]
fn a_table_is_built_once_and_never_trusted_when_cut_changed_or_stale() {
    let folder = Folder::new();
    let mut ids = documents(5, 400, 20).concat();
    let path = folder.write("a.bin", u16s(&ids));
    let config = folder.config(30).with_pack(Pack::Fit).with_eos(EOS).with_map_bytes(0);
    let config = config.with_batch_size(200).with_threads(1);
    let read = || {
        let loader = TokenDataset::open(&path, config.clone())?.train()?;
        loader.epoch(0).collect::<Result<Vec<_>, _>>()
    };
    let expected = read().unwrap();
    let [table] = tallow_files::list(&folder.path(".cache")).unwrap().try_into().unwrap();
    let built = fs::metadata(&table).unwrap().modified().unwrap();
    assert!(
        read().unwrap() == expected && fs::metadata(&table).unwrap().modified().unwrap() == built
    );

    let sound = fs::read(&table).unwrap();
    assert!(sound.starts_with(b"TLWTABLE\x01\0\0\0"));
    for at in (12..sound.len()).step_by(128) {
        fs::write(&table, &sound[..at]).unwrap();
        assert!(read().unwrap() == expected, "cut at {at}");
        fs::write(&table, [&sound[..at], &[!sound[at]], &sound[at + 1..]].concat()).unwrap();
        assert!(read().or_else(|_| read()).unwrap() == expected, "changed at {at}");
    }

    // Between two excerpts, so that the table is taken for this file's.
    let within = (700..).find(|&at| !ids[at - 1..at + 2].contains(&EOS)).unwrap();
    ids[within] = EOS;
    folder.write("a.bin", u16s(&ids));
    assert!(read().unwrap_err().to_string().contains("data have changed"));
    assert!(read().unwrap() != expected);

    let unwritable = config.clone().with_index_dir(path.join("cache"));
    let loader = TokenDataset::open(&path, unwritable).unwrap().train().unwrap();
    assert!(loader.epoch(0).map(Result::unwrap).eq(read().unwrap()));
}

#[test]
fn the_block_order_has_the_same_rows() {
    let folder = Folder::new();
    let path = folder.write("a.bin", u16s(&documents(1, 300, 40).concat()));
    for pack in [Pack::Concat, Pack::Fit] {
        let config = folder.config(16).with_eos(EOS).with_pack(pack);
        let rows = |config| epoch(&TokenDataset::open(&path, config).unwrap().train().unwrap());
        let mut shuffled = rows(config.clone().with_shuffle(true).with_order(Order::Blocks));
        assert!(!shuffled.is_sorted_by_key(|row| row.number));
        shuffled.sort_by_key(|row| row.number);
        assert_eq!(shuffled, rows(config));
    }
}

/// Users store cursors, so neither the fingerprints nor the rows behind them may change.
#[test]
fn stored_cursors_go_on_and_refuse_other_data() {
    let folder = Folder::new();
    let path = folder.write("a.bin", u16s(&documents(1, 50, 20).concat()));
    let mut other = fs::read(&path).unwrap();
    other[0] ^= 1;
    let other = folder.write("other.bin", other);
    for (pack, fingerprint) in [(Pack::Concat, "14074a679f27c43d"), (Pack::Fit, "8ad0e5146cca2fe3")]
    {
        let config = folder.config(16).with_eos(EOS).with_pack(pack).with_shuffle(true);
        let stored = json!({"version": 1, "epoch": 0, "place": 6, "fingerprint": fingerprint});
        let cursor: Cursor = serde_json::from_value(stored).unwrap();
        let open = |path, config| TokenDataset::open(path, config).unwrap().train().unwrap();
        let loader = open(&path, config.clone());
        let next = loader.epoch(0).resume(&cursor).unwrap().next().unwrap().unwrap();
        assert_eq!(next, loader.epoch(0).nth(2).unwrap().unwrap());
        let first_ids = if pack == Pack::Fit { [146, 32, 95] } else { [60, 1, 31] };
        assert_eq!(next.inputs.column(0).to_vec(), first_ids);

        for changed in [open(&other, config.clone()), open(&path, config.with_seq_len(17))] {
            let error = changed.epoch(0).resume(&cursor).unwrap_err();
            assert!(matches!(error, tallow_loader::Error::ForeignCursor { .. }), "{error}");
        }
    }
}

#[cfg(feature = "candle")]
#[test]
fn a_batch_goes_to_a_device_as_it_is() {
    let folder = Folder::new();
    let path = folder.write("a.bin", u16s(&[1, 2, 3, 4, 5]));
    let loader = TokenDataset::open(path, folder.config(2)).unwrap().train().unwrap();
    let batch = loader.epoch(0).next().unwrap().unwrap();
    let tensors = batch.to_device(&candle_core::Device::Cpu).unwrap();
    assert_eq!(tensors.labels.to_vec2::<u32>().unwrap(), [[2, 3], [4, 5], [4, 5]]);
    assert_eq!(tensors.mask.unwrap().to_vec2::<u8>().unwrap(), [[1, 1], [1, 1], [0, 0]]);
}
