//! The loss falls on the right labels.

use std::fs;

use tallow_tfrecord::{Compression, Example, Values, Writer};
use tallow_tokens::{Pack, TokenConfig, TokenDataset};

use crate::{Folder, Row, epoch, i32s, npy, u16s};

const IDS: [u32; 5] = [11, 12, 13, 14, 15];
/// Of the four labels.
const MASK: [u8; 4] = [0, 1, 0, 1];

fn rows(folder: &Folder, name: &str, config: TokenConfig) -> Vec<Row> {
    epoch(&TokenDataset::open(folder.path(name), config).unwrap().train().unwrap())
}

#[test]
fn a_mask_beside_the_ids_is_applied_and_is_no_ids() {
    let folder = Folder::new();
    let flags = [0, 0, 1, 0, 1];
    let labels = i32s(&[-100, -100, 13, -100, 15]);
    let pairs = [
        ("token_ids_part_0000.npy", "labels_mask_part_0000.npy", flags.to_vec()),
        ("input_ids.npy", "label_mask.npy", npy("|b1", "(1, 5)", &flags)),
        ("input_ids.npy", "attention_mask.npy", npy("<i4", "(5,)", &i32s(&flags.map(i32::from)))),
        ("train.bin", "train_labels.bin", labels.clone()),
        ("train.bin", "train_labels.bin", u16s(&[65_436, 65_436, 13, 65_436, 15])),
        ("input_ids_rank_0.npy", "loss_mask_rank_0.npy", flags.to_vec()),
        ("train.bin", "train_loss_mask.bin", flags.to_vec()),
        ("train.bin", "train.bin.loss", flags.to_vec()),
    ];
    for (number, (ids, mask, bytes)) in pairs.into_iter().enumerate() {
        folder.write(&format!("{number}/{ids}"), u16s(&IDS));
        folder.write(&format!("{number}/{mask}"), bytes);
        for name in [format!("{number}"), format!("{number}/{ids}")] {
            let [row] = rows(&folder, &name, folder.config(4)).try_into().unwrap();
            assert_eq!((row.ids, row.mask), (IDS.into(), MASK.into()), "{name}");
            let unmasked = rows(&folder, &name, folder.config(4).with_loss_masks(false));
            assert_eq!((unmasked.len(), &unmasked[0].mask), (1, &vec![1; 4]));
        }
    }

    folder.megatron("m/chat_text_document", &[vec![IDS.into()]]);
    folder.megatron("m/chat_label_document", &[vec![vec![65_436, 65_436, 13, 65_436, 15]]]);
    for name in ["m", "m/chat_text_document"] {
        let [row] = rows(&folder, name, folder.config(4)).try_into().unwrap();
        assert_eq!(row.mask, MASK);
    }
}

#[test]
fn a_mask_that_is_lost_cut_or_of_other_ids_is_an_error() {
    let folder = Folder::new();
    let refused = |name: &str, cause: &str| {
        let error = folder.trained_ids(name).unwrap_err();
        assert!(error.contains(cause), "{error}");
    };
    for part in 0..2 {
        folder.write(&format!("d/token_ids_part_{part}.npy"), u16s(&IDS));
    }
    folder.write("d/labels_mask_part_1.npy", [1; 5]);
    refused("d", "token_ids_part_0.npy: it has lost a loss mask");
    folder.write("d/labels_mask_part_0.npy", [1; 4]);
    refused("d", "are no mask for the 5 tokens");
    fs::remove_file(folder.path("d/token_ids_part_0.npy")).unwrap();
    refused("d", "labels_mask_part_0.npy: it is named as a mask");

    folder.datatrove("t/a.ds", &[IDS.into()]);
    folder.datatrove("t/b.ds", &[IDS.into()]);
    folder.write("t/a.ds.loss", [1; 5]);
    refused("t", "b.ds: it has lost a loss mask");
    std::os::unix::fs::symlink("gone", folder.path("t/b.ds.loss")).unwrap();
    refused("t", "b.ds.loss: cannot open");
    refused("t/b.ds", "b.ds.loss: cannot open");

    folder.write("l/train.bin", u16s(&IDS));
    folder.write("l/train_labels.bin", i32s(&[-100, 13, 14, 15, 16]));
    refused("l", "does not repeat those ids");
    fs::rename(folder.path("l/train_labels.bin"), folder.path("l/train_targets.bin")).unwrap();
    refused("l", "does not repeat those ids");
}

#[test]
fn names_that_only_hold_the_word_mask_are_ids() {
    let folder = Folder::new();
    folder.write("d/face_mask_reviews.bin", u16s(&[1, 2]));
    folder.write("d/labels_of_records.bin", u16s(&[3]));
    folder.write("d/unmasked.bin", u16s(&[4]));
    assert_eq!(folder.trained_ids("d").unwrap(), [1, 2, 3, 4]);
}

#[test]
fn the_features_beside_a_record_s_ids_mask_it() {
    let folder = Folder::new();
    let ids = || ("input_ids", Values::Int64(IDS.map(i64::from).into()));
    let cases = [
        (("labels", Values::Int64(vec![-100, -100, 13, -100, 15])), MASK),
        (("labels", Values::Int64(vec![-100, 13, -100, 15, 2])), MASK),
        (("loss_mask", Values::Float(vec![0.0, 0.0, 1.0, 0.0, 1.0])), MASK),
        (("attention_mask", Values::Int64(vec![1, 1, 1, 0, 0])), [1, 1, 0, 0]),
        (("labels", Values::Int64(vec![-1])), [1; 4]),
    ];
    for (feature, expected) in cases {
        let mut writer = Writer::create(folder.path("a.tfrecord"), Compression::None).unwrap();
        writer.write(&Example::from_iter([ids(), feature]).encode()).unwrap();
        writer.finish().unwrap();
        for pack in [Pack::Records, Pack::Concat, Pack::Fit] {
            let found = rows(&folder, "a.tfrecord", folder.config(4).with_pack(pack));
            assert_eq!(found[0].mask, expected, "{pack:?}");
        }
    }
}

#[test]
fn an_end_of_text_that_also_pads_counts_once() {
    let folder = Folder::new();
    let config = folder.config(7).with_eos(9).with_pad_id(9);
    folder.write("text.bin", u16s(&[1, 9, 9, 2, 3, 9, 4, 9]));
    let [row] = rows(&folder, "text.bin", config.clone()).try_into().unwrap();
    assert_eq!((row.mask, row.segments), (vec![1; 7], vec![1, 1, 2, 3, 3, 3, 4]));

    folder.write("padded.bin", u16s(&[1, 2, 3, 9, 9, 9, 9, 9]));
    let [row] = rows(&folder, "padded.bin", config.clone()).try_into().unwrap();
    assert_eq!(row.mask, [1, 1, 1, 0, 0, 0, 0]);
    assert_eq!(row.segments, [1, 1, 1, 1, 0, 0, 0]);

    folder.write("short.bin", u16s(&[1, 2, 9, 3, 9]));
    let [row] = rows(&folder, "short.bin", config.with_pack(Pack::Fit)).try_into().unwrap();
    assert_eq!(row.mask, [1, 1, 1, 1, 0, 0, 0]);
    assert_eq!(row.segments, [1, 1, 1, 2, 2, 0, 0]);
}

/// Each document comes with its mask.
fn chats(folder: &Folder, documents: &[(&[u32], &[u8])]) {
    folder.megatron("chats", &Vec::from_iter(documents.iter().map(|(ids, _)| vec![ids.to_vec()])));
    folder.write(
        "chats.bin.loss",
        Vec::from_iter(documents.iter().flat_map(|(_, mask)| mask.to_vec())),
    );
}

#[test]
fn an_answer_sees_its_question_though_eos_ends_every_turn() {
    let folder = Folder::new();
    chats(&folder, &[(&[1, 9, 2, 9], &[0, 0, 1, 1]), (&[3, 9, 4, 9], &[0, 0, 1, 1])]);
    for pack in [Pack::Concat, Pack::Fit] {
        let config = folder.config(7).with_pack(pack).with_pad_id(9);
        for config in [config.clone(), config.with_eos(9)] {
            let [row] = rows(&folder, "chats", config).try_into().unwrap();
            assert_eq!(row.segments, [1, 1, 1, 1, 2, 2, 2]);
            assert_eq!(row.mask, [0, 1, 1, 0, 0, 1, 1]);
        }
    }
}

#[test]
fn fit_cuts_a_long_chat_at_its_end_and_keeps_all_of_a_long_text() {
    let folder = Folder::new();
    let chat: (&[u32], &[u8]) = (&[1, 2, 3, 4, 5, 6], &[0, 0, 1, 1, 1, 1]);
    let long_question: (&[u32], &[u8]) = (&[7; 5], &[0, 0, 0, 0, 1]);
    let text: (&[u32], &[u8]) = (&[11, 12, 13, 14, 15, 16], &[0, 1, 1, 1, 1, 1]);
    chats(&folder, &[chat, long_question, text]);
    let config = folder.config(3).with_pack(Pack::Fit);
    let tokens = TokenDataset::open(folder.path("chats"), config.clone()).unwrap();
    let found = Vec::from_iter(epoch(&tokens.train().unwrap()).into_iter().map(|row| row.ids));
    assert_eq!(found, [[1, 2, 3, 4], [11, 12, 13, 14], [15, 16, 0, 0]]);
    let summary = &tokens.sources()[0];
    assert_eq!((summary.tokens, summary.left_over, summary.cut_chats), (17, 7, 2));

    // A cursor of the uncut rows is refused.
    let uncut = TokenDataset::open(folder.path("chats"), config.with_loss_masks(false)).unwrap();
    let cursor = uncut.train().unwrap().epoch(0).cursor();
    let error = tokens.train().unwrap().epoch(0).resume(&cursor).unwrap_err();
    assert!(matches!(error, tallow_loader::Error::ForeignCursor { .. }), "{error}");
}

#[test]
fn pretraining_text_with_a_few_masked_headings_keeps_its_rows_and_its_cursor() {
    let folder = Folder::new();
    let path = folder.datatrove("a.ds", &[vec![1, 2, 3, 4, 9], vec![5, 9], vec![6, 9]]);
    folder.write("a.ds.loss", [0, 0, 1, 1, 1, 1, 1, 1, 1]);
    let config = folder.config(2).with_pack(Pack::Fit).with_eos(9);
    let masked = TokenDataset::open(&path, config.clone()).unwrap();
    assert_eq!(masked.sources()[0].left_over, 0);
    let unmasked = TokenDataset::open(&path, config.with_loss_masks(false)).unwrap();
    let cursor = unmasked.train().unwrap().epoch(0).cursor();
    assert!(masked.train().unwrap().epoch(0).resume(&cursor).is_ok());
}
