use std::fs;

use tallow_tfrecord::{Compression, Example, Values, Writer};
use tallow_tokens::{Dtype, Format, TokenConfig, TokenDataset, TokenFile};

use crate::{Folder, all_ids, documents, epoch, fixture, u16s, u64s};

fn llmc(magic: u32, version: u32, count: u32, ids: &[u8]) -> Vec<u8> {
    let mut header = [magic, version, count].map(u32::to_le_bytes).concat();
    header.resize(1024, 0);
    [&header, ids].concat()
}

#[test]
fn each_format_gives_the_same_ids() {
    let folder = Folder::new();
    let documents = [vec![], vec![0, 1, 2], vec![3], vec![], (4..12).collect()];
    let ids = documents.concat();
    let wide: Vec<_> = ids.iter().flat_map(|id: &u32| id.to_le_bytes()).collect();
    let sentences = documents.each_ref().map(|ids| ids.chunks(2).map(Vec::from).collect());
    let mut writer = Writer::create(folder.path("records"), Compression::None).unwrap();
    for document in &documents {
        let ids = Values::Int64(document.iter().map(|&id| id.into()).collect());
        writer.write(&Example::from_iter([("input_ids", ids)]).encode()).unwrap();
    }
    writer.finish().unwrap();
    folder.megatron("web.v1", &sentences);

    let files = [
        (folder.write("bare.bin", u16s(&ids)), Format::Bare, Dtype::U16, None),
        (folder.write("olmo.npy", u16s(&ids)), Format::Bare, Dtype::U16, None),
        (folder.write("a.bin", llmc(20240520, 1, 12, &u16s(&ids))), Format::LlmC, Dtype::U16, None),
        (folder.write("b.bin", llmc(20240801, 7, 12, &wide)), Format::LlmC, Dtype::U32, None),
        (folder.path("web.v1"), Format::Megatron, Dtype::U16, Some(5)),
        (folder.path("web.v1.idx"), Format::Megatron, Dtype::U16, Some(5)),
        (folder.datatrove("c.ds", &documents), Format::Datatrove, Dtype::U16, Some(5)),
        (fixture("big-endian.npy"), Format::Npy, Dtype::U16, None),
        (fixture("column-major.npy"), Format::Npy, Dtype::I64, None),
        (fixture("version-2.npy"), Format::Npy, Dtype::I32, None),
        (folder.path("records"), Format::TfRecord, Dtype::I64, Some(5)),
    ];
    for (path, format, dtype, documents) in files {
        let file = folder.open(&path).unwrap();
        assert_eq!((file.format(), file.dtype(), file.documents()), (format, dtype, documents));
        assert_eq!(all_ids(&file), ids, "{path:?}");
        assert_eq!(file.read(2..7).unwrap(), ids[2..7]);

        let loader = TokenDataset::open(&path, folder.config(5)).unwrap().train().unwrap();
        let segments = Vec::from_iter(epoch(&loader).into_iter().flat_map(|row| row.segments));
        let expected = documents.map_or(vec![], |_| vec![1, 1, 1, 2, 3, 1, 1, 1, 1, 1]);
        assert_eq!(segments, expected, "{path:?}");
    }
}

#[test]
fn every_cut_of_a_file_or_its_index_is_an_error() {
    let folder = Folder::new();
    let documents = documents(1, 4, 6);
    let megatron = folder.megatron("m", std::slice::from_ref(&documents));
    let datatrove = folder.datatrove("d.ds", &documents);
    let llmc = folder.write("l.bin", llmc(20240520, 1, 2, &u16s(&[1, 2])));
    let npy = folder.write("n.npy", fs::read(fixture("version-2.npy")).unwrap());
    let pairs = [
        (&megatron, "m.bin"),
        (&megatron, "m.idx"),
        (&datatrove, "d.ds"),
        (&datatrove, "d.ds.index"),
        (&llmc, "l.bin"),
        (&npy, "n.npy"),
    ];
    for (path, name) in pairs {
        let whole = fs::read(folder.path(name)).unwrap();
        for cut in 0..whole.len() {
            folder.write(name, &whole[..cut]);
            let error = TokenFile::open_all(path, &TokenConfig::default()).unwrap_err().to_string();
            assert!(error.contains(&folder.path(&name[..2]).display().to_string()), "{error}");
        }
        folder.write(name, whole);
        folder.open(path).unwrap();
    }
}

#[test]
fn every_change_within_megatron_s_lengths_and_offsets_is_found() {
    let folder = Folder::new();
    let path = folder.megatron("m", &[documents(1, 3, 6), documents(2, 2, 6)]);
    let sound = fs::read(folder.path("m.idx")).unwrap();
    for at in 0..34 + 12 * 5 {
        let mut changed = sound.clone();
        changed[at] ^= 2;
        folder.write("m.idx", changed);
        assert!(folder.open(&path).unwrap_err().contains("m.idx"), "byte {at}");
    }
    folder.write("m.idx", [sound, vec![0; 5]].concat());
    assert_eq!(folder.open(&path).unwrap().documents(), Some(2), "with multimodal modes");
}

#[test]
fn what_is_wrong_is_named() {
    let folder = Folder::new();
    let disordered = folder.datatrove("d.ds", &[vec![1, 2], vec![3], vec![4]]);
    folder.write("d.ds.index", u64s([3, 2, 4]));
    folder.megatron("lost/m", &[vec![vec![1]]]);
    fs::remove_file(folder.path("lost/m.bin")).unwrap();
    folder.write("gone/a.ds.index", u64s([1]));
    let cases = [
        (folder.path("gone"), "a.ds: cannot open"),
        (disordered, "d.ds.index: document 1 ends at token 2"),
        (folder.path("lost"), "m.bin: cannot open"),
        (folder.write("odd.bin", [1, 2, 3]), "3 bytes are no whole number of u16"),
        (folder.write("empty.bin", []), "an empty file"),
        (folder.write("lfs.bin", "version https://git-lfs.github.com/spec/v1"), "Git LFS"),
        (folder.write("input.txt", "First Citizen:"), "found text"),
        (folder.write("hella.bin", llmc(20240522, 1, 0, &[])), "evaluation"),
        (fixture("floats.npy"), "floats"),
        (fixture("snappy.parquet"), "tokens convert"),
        (fixture("saved"), "tokens convert"),
    ];
    for (path, cause) in cases {
        let error = folder.open(&path).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }

    let bare = folder.write("bare.bin", [7, -100, 9].map(i32::to_le_bytes).concat());
    let first_error = |config: TokenConfig| {
        let loader = TokenDataset::open(&bare, config.with_seq_len(2).with_batch_size(1));
        let loader = loader.and_then(|dataset| dataset.train());
        loader.and_then(|loader| loader.epoch(0).next().unwrap()).unwrap_err().to_string()
    };
    let of = |dtype| TokenConfig::default().with_dtype(dtype);
    assert!(first_error(TokenConfig::default()).contains("set `dtype`"));
    assert!(first_error(of(Dtype::U16).with_eos(70_000)).contains("cannot be 70000"));
    assert!(first_error(of(Dtype::I32)).contains("bare.bin: token 1 is -100"));
    assert!(first_error(of(Dtype::U32).with_vocab_size(10)).contains("bare.bin, token 1: the id"));
}

#[test]
fn a_trillion_tokens_open_and_load_without_a_pass() {
    let folder = Folder::new();
    for shard in 0..100 {
        let path = folder.write(&format!("web/{shard:03}.bin"), u16s(&[1; 200]));
        fs::File::options().write(true).open(path).unwrap().set_len(20_000_000_000).unwrap();
    }
    let config = folder.config(1000).with_shuffle(true).with_eos(1).with_validation(0.001);
    let tokens = TokenDataset::open(folder.path("web"), config).unwrap();
    assert_eq!(tokens.sources()[0].tokens, 999_000_000_000);
    let batch = tokens.train().unwrap().epoch(7).next().unwrap().unwrap();
    assert_eq!(batch.labels.dim(), (3, 1000));
    assert!(batch.rows.iter().any(|&row| row > 100_000_000));
}

#[test]
fn every_flipped_bit_in_megatron_s_documents_is_found_where_each_is_one_sequence() {
    let folder = Folder::new();
    let documents = Vec::from_iter(documents(1, 9, 6).into_iter().map(|ids| vec![ids]));
    let path = folder.megatron("m", &documents);
    let sound = fs::read(folder.path("m.idx")).unwrap();
    for bit in 8 * (34 + 12 * 9)..8 * sound.len() {
        let mut changed = sound.clone();
        changed[bit / 8] ^= 1 << (bit % 8);
        fs::write(folder.path("m.idx"), changed).unwrap();
        for seq_len in [1, 8] {
            let opened = TokenDataset::open(&path, folder.config(seq_len).with_threads(1));
            let loader = opened.and_then(|tokens| tokens.train());
            let batches = loader.and_then(|loader| loader.epoch(0).collect::<Result<Vec<_>, _>>());
            assert!(batches.unwrap_err().to_string().contains("m.idx"), "bit {bit}");
        }
    }
}
