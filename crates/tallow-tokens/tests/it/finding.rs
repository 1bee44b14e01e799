//! Only tokens are read as tokens, and each once.

use std::fs;

use serde_json::json;
use tallow_loader::Rng;
use tallow_tokens::{Dtype, Format, TokenFile};

use crate::{Folder, all_ids, documents, i32s, npy, u16s, u64s};

#[track_caller]
fn refused(folder: &Folder, name: &str, cause: &str) {
    let error = folder.trained_ids(name).unwrap_err();
    assert!(error.contains(cause), "{error}");
}

/// Each document is one sequence.
fn megatron(folder: &Folder, prefix: &str, documents: &[Vec<u32>]) {
    folder.megatron(prefix, &Vec::from_iter(documents.iter().map(|ids| vec![ids.clone()])));
}

#[test]
fn litgpt_s_header_is_no_ids() {
    let folder = Folder::new();
    let file = [b"LITPKDS", &u64s([1])[..], &[8], &u64s([3]), &u16s(&[7, 8, 9])].concat();
    let path = folder.write("train_0.bin", &file);
    assert_eq!(folder.open(&path).unwrap().format(), Format::LitGpt);
    assert_eq!(folder.trained_ids("train_0.bin").unwrap(), [7, 8, 9]);
    for cut in 7..file.len() {
        let error = folder.open(&folder.write("train_0.bin", &file[..cut])).unwrap_err();
        let cause = if cut < 24 { "it is cut short" } else { "its header counts 3 tokens" };
        assert!(error.to_string().contains(cause), "cut at {cut}: {error}");
    }
}

#[test]
fn litdata_s_chunks_come_in_the_order_of_their_index() {
    let folder = Folder::new();
    folder.write("d/chunk-0-2.bin", i32s(&[2, 16, 24, 28, 1, 2, 3]));
    folder.write("d/chunk-0-10.bin", i32s(&[1, 12, 20, 70_000, 5]));
    let mut index = json!({
        "chunks": [
            {"filename": "chunk-0-2.bin", "chunk_size": 2, "dim": 3},
            {"filename": "chunk-0-10.bin", "chunk_size": 1, "dim": 2},
        ],
        "config": {"data_format": ["no_header_tensor:16"], "item_loader": "TokensLoader", "compression": null},
    });
    folder.write("d/index.json", index.to_string());
    for name in ["d", "d/index.json"] {
        assert_eq!(folder.trained_ids(name).unwrap(), [1, 2, 3, 70_000, 5]);
    }
    let chunk = folder.open(&folder.path("d/chunk-0-2.bin")).unwrap();
    assert_eq!((chunk.documents(), all_ids(&chunk)), (Some(2), vec![1, 2, 3]));

    index["config"]["compression"] = "zstd".into();
    folder.write("d/index.json", index.to_string());
    refused(&folder, "d", "compressed");
    fs::remove_file(folder.path("d/index.json")).unwrap();
    refused(&folder, "d", "index.json");
}

#[test]
fn fairseq_s_index_has_a_document_for_each_sentence() {
    let folder = Folder::new();
    let header = [b"MMIDIDX\0\0", &u64s([1])[..], &[8], &u64s([2])].concat();
    folder.write("train.idx", [header, i32s(&[1, 2]), u64s([0, 2])].concat());
    let file = folder.open(&folder.write("train.bin", u16s(&[4, 5, 6]))).unwrap();
    assert_eq!((file.format(), file.documents()), (Format::Fairseq, Some(2)));
    assert_eq!(all_ids(&file), [4, 5, 6]);
}

#[test]
fn numbered_pieces_are_one_file_wherever_they_are_cut() {
    let folder = Folder::new();
    let documents = documents(1, 6, 9);
    megatron(&folder, "d/document", &documents);
    let whole = fs::read(folder.path("d/document.bin")).unwrap();
    for (number, piece) in whole.chunks((whole.len() / 3) | 1).enumerate() {
        folder.write(&format!("d/document-{number:05}-of-00003.bin"), piece);
    }
    assert_eq!(folder.trained_ids("d").unwrap(), documents.concat(), "beside the whole");

    fs::remove_file(folder.path("d/document.bin")).unwrap();
    for name in ["d", "d/document", "d/document.idx"] {
        assert_eq!(folder.trained_ids(name).unwrap(), documents.concat());
        assert_eq!(folder.open(&folder.path(name)).unwrap().documents(), Some(6));
    }
    refused(&folder, "d/document-00000-of-00003.bin", "one piece");
    fs::remove_file(folder.path("d/document-00001-of-00003.bin")).unwrap();
    refused(&folder, "d", "accounts for");
    fs::remove_file(folder.path("d/document.idx")).unwrap();
    refused(&folder, "d", "document.idx");
}

#[test]
fn a_negative_offset_is_named() {
    let folder = Folder::new();
    megatron(&folder, "m", &[vec![1], vec![2]]);
    let mut index = fs::read(folder.path("m.idx")).unwrap();
    index[50..58].copy_from_slice(&(2 - (1i64 << 32)).to_le_bytes());
    folder.write("m.idx", index);
    refused(&folder, "m", "sequence 1 has the negative offset");
}

#[test]
fn parts_beside_their_merged_file_are_left_out_but_other_numbered_files_are_not() {
    let folder = Folder::new();
    let documents = documents(2, 12, 9);
    megatron(&folder, "d/web_text_document", &documents);
    for (number, part) in documents.chunks(1).enumerate() {
        megatron(&folder, &format!("d/web_{number}_text_document"), part);
    }
    assert_eq!(folder.trained_ids("d").unwrap(), documents.concat());

    for extension in ["bin", "idx"] {
        fs::remove_file(folder.path(&format!("d/web_3_text_document.{extension}"))).unwrap();
    }
    assert_eq!(folder.trained_ids("d").unwrap(), documents.concat());

    megatron(&folder, "d/web_2024_text_document", &[vec![900, 901]]);
    assert_eq!(folder.trained_ids("d").unwrap(), [vec![900, 901], documents.concat()].concat());
}

#[test]
fn of_datatrove_s_stages_the_last_whole_one_is_read() {
    let folder = Folder::new();
    folder.datatrove("d/web_00000_unshuffled.ds", &[vec![1, 2], vec![3]]);
    folder.datatrove("d/web_00000_00000_doc_shuffled.ds", &[vec![3]]);
    assert_eq!(folder.trained_ids("d").unwrap(), [1, 2, 3], "the copy is not whole");

    folder.datatrove("d/web_00000_00001_doc_shuffled.ds", &[vec![1, 2]]);
    folder.datatrove("d/web_00001_unshuffled.ds", &[vec![4]]);
    assert_eq!(folder.trained_ids("d").unwrap(), [3, 1, 2, 4]);

    folder.datatrove("d/web_00000_00000_chunk_shuffled.ds", &[vec![2], vec![3, 1]]);
    assert_eq!(folder.trained_ids("d").unwrap(), [2, 3, 1, 4]);
}

#[test]
fn a_file_that_has_lost_its_index_or_is_a_stray_is_an_error() {
    let folder = Folder::new();
    folder.write("lone/web_text_document.bin", u16s(&[1, 2, 3]));
    refused(&folder, "lone", "web_text_document.idx");

    megatron(&folder, "pair/a", &[vec![1, 2]]);
    folder.write("pair/b.bin", u16s(&[3, 4]));
    refused(&folder, "pair", "b.bin: it would be read as bare");

    folder.write("stray/train.bin", u16s(&[1, 2]));
    folder.write("stray/counts.npy", npy("<u2", "(2,)", &u16s(&[3, 4])));
    refused(&folder, "stray", "counts.npy");

    folder.datatrove("set/0.ds", &[vec![1, 2]]);
    folder.datatrove("set/1.ds", &[vec![3]]);
    folder.write("set/2.ds", []);
    assert_eq!(folder.trained_ids("set").unwrap(), [1, 2, 3]);
    fs::remove_file(folder.path("set/0.ds.index")).unwrap();
    refused(&folder, "set", "0.ds: it has no .index");

    megatron(&folder, "apart/code/a", &[vec![1, 2]]);
    folder.write("apart/web/b.bin", u16s(&[3, 4]));
    assert_eq!(folder.trained_ids("apart").unwrap(), [1, 2, 3, 4]);
}

#[test]
fn ids_of_another_width_are_refused_unless_the_type_is_trusted() {
    let folder = Folder::new();
    let types = [(Dtype::U16, 2), (Dtype::U32, 4), (Dtype::I64, 8)];
    for vocabulary in [65, 50_257, 262_144] {
        let mut rng = Rng::new(&[vocabulary as u64]);
        let ids = u64s((0..400).map(|_| rng.below(vocabulary)));
        for (stored, width) in
            types.into_iter().filter(|&(_, width)| width > 2 || vocabulary < 1 << 16)
        {
            let bytes = Vec::from_iter(ids.chunks(8).flat_map(|id| id[..width].to_vec()));
            let path = folder.write("a.bin", bytes);
            for (dtype, _) in types {
                let config = folder.config(4).with_dtype(dtype);
                let opened = TokenFile::open_all(&path, &config).map_err(|error| error.to_string());
                match opened {
                    Ok(_) => assert_eq!(dtype, stored, "of {vocabulary}"),
                    Err(error) => {
                        assert!(dtype != stored && error.contains("trust_dtype"), "{error}")
                    }
                }
                TokenFile::open_all(&path, &config.with_trust_dtype(true)).unwrap();
            }
        }
    }
}

#[test]
fn folders_that_are_named_for_a_held_out_split_are_never_trained_on() {
    let folder = Folder::new();
    folder.write("test/training/0.bin", u16s(&[1, 2]));
    folder.write("test/training/test_of_time.bin", u16s(&[3]));
    folder.write("test/testing/train.bin", u16s(&[7, 7]));
    folder.write("test/evaluation/0.bin", u16s(&[8, 8]));
    assert_eq!(folder.trained_ids("test").unwrap(), [1, 2, 3]);
}
