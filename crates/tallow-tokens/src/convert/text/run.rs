//! One thread reads, several tokenise, and the caller's writes.
//!
//! Chunks are dealt to the tokenising threads in turn and collected in the same turn, so the output
//! is in the order of the input. Short queues between them bound the memory.

use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread;

use tallow_files::Entry;

use super::config::TextConfig;
use super::documents::{DocumentMaker, Documents, Recipe};
use super::read::{self, Chunk};
use crate::Error;
use crate::convert::writer::{Converted, Destination, MegatronWriter, Refusal, narrowest_dtype};

/// The chunks that may wait before a thread, and after it.
const QUEUED_CHUNKS: usize = 4;
const MAX_THREADS: usize = 1024;

/// Tokenises texts and chats, and writes each as a document of `PREFIX.bin` and `PREFIX.idx`.
///
/// `inputs` are plain text, JSON Lines, Parquet or Arrow files, or folders of them. A text ends with
/// the end-of-text id. A chat goes through the model's template, and `PREFIX.bin.loss` keeps the
/// loss on its answers and their ends of turn.
///
/// `progress` is given the stored bytes that have been converted, and those in all. An earlier output
/// is replaced only once the new one is whole.
///
/// ```no_run
/// use tallow_tokens::{TextConfig, convert_text};
///
/// let config = TextConfig::new("SmolLM2-135M-Instruct");
/// let converted = convert_text(&["chats.jsonl"], "data/chats", &config, |_, _| {})?;
/// println!("{} of {} tokens are answers", converted.loss_tokens, converted.tokens);
/// # Ok::<(), tallow_tokens::Error>(())
/// ```
pub fn convert_text(
    inputs: &[impl AsRef<Path>],
    prefix: impl AsRef<Path>,
    config: &TextConfig,
    mut progress: impl FnMut(u64, u64) + Send,
) -> Result<Converted, Error> {
    let threads = match config.threads {
        0 => thread::available_parallelism().map_or(1, NonZero::get),
        threads @ ..=MAX_THREADS => threads,
        _ => return Err(Error::setting("threads", format!("must be at most {MAX_THREADS}"))),
    };
    let mut files = Vec::new();
    for input in inputs {
        for path in read::find(input.as_ref())? {
            let bytes = Entry::file_size(&path).unwrap_or(0);
            files.push((path, bytes));
        }
    }
    let Some((first_file, _)) = files.first() else {
        return Err(Error::setting("inputs", "must name a file or a folder"));
    };
    let total = files.iter().map(|(_, bytes)| bytes).sum();
    let recipe = Recipe::open(config)?;
    let destination = Destination::claim(prefix.as_ref())?;
    let dtype = narrowest_dtype(recipe.vocabulary.highest_id.into());
    let mut writer = MegatronWriter::create(&destination, dtype)?;

    let mut unanswered = 0;
    let mut first_unanswered = None;
    for_each_in_order(&files, config, &recipe, threads, |documents| {
        write(&documents, &mut writer)?;
        unanswered += documents.unanswered.len();
        if let (None, Some(position)) = (&first_unanswered, documents.unanswered.first()) {
            first_unanswered = Some(format!("{position} of {}", documents.path.display()));
        }
        progress(documents.bytes_read, total);
        Ok(())
    })?;

    let converted = writer.finish()?;
    if converted.documents == 0 {
        let cause = match unanswered {
            0 => "no input holds a document",
            _ => "no chat has a message whose role is \"assistant\"",
        };
        return Err(Error::invalid(first_file, cause));
    }
    if let Some(first) = first_unanswered {
        log::warn!(
            "{unanswered} chat(s) are left out for having no message whose role is \"assistant\"; \
             the first is at {first}"
        );
    }
    destination.commit()?;
    Ok(converted)
}

/// Visits the documents of each chunk. It ends at the first error in the order of the input.
fn for_each_in_order<'a>(
    files: &'a [(PathBuf, u64)],
    config: &TextConfig,
    recipe: &Recipe<'_>,
    threads: usize,
    mut visit: impl FnMut(Documents<'a>) -> Result<(), Error>,
) -> Result<(), Error> {
    thread::scope(|scope| {
        let mut to_threads = Vec::new();
        let mut from_threads = Vec::new();
        for _ in 0..threads {
            let (to_thread, chunks) = sync_channel(QUEUED_CHUNKS);
            let (results, from_thread) = sync_channel(QUEUED_CHUNKS);
            scope.spawn(move || tokenise(recipe, chunks, results));
            to_threads.push(to_thread);
            from_threads.push(from_thread);
        }
        let reader = scope.spawn(move || {
            let mut turns = to_threads.iter().cycle();
            read::for_each_chunk(files, config, &mut |chunk| {
                turns.next().is_some_and(|thread| thread.send(chunk).is_ok())
            })
        });
        // An early return drops the queues, which ends the other threads.
        for documents in from_threads.iter().cycle().map_while(|thread| thread.recv().ok()) {
            visit(documents?)?;
        }
        drop(from_threads);
        reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn tokenise<'a>(
    recipe: &Recipe<'_>,
    chunks: Receiver<Chunk<'a>>,
    results: SyncSender<Result<Documents<'a>, Error>>,
) {
    let mut maker = DocumentMaker::new(recipe);
    for chunk in chunks {
        if results.send(maker.make(chunk)).is_err() {
            break;
        }
    }
}

fn write(documents: &Documents<'_>, writer: &mut MegatronWriter) -> Result<(), Error> {
    let mut start = 0;
    for &end in &documents.ends {
        let outcome = writer.add(&documents.ids[start..end], &documents.counts[start..end]);
        outcome.map_err(|refusal| match refusal {
            Refusal::Failed(error) => error,
            Refusal::Row(cause) => Error::invalid(documents.path, cause),
            Refusal::Needs(_) => Error::invalid(documents.path, "an id is past the vocabulary"),
        })?;
        start = end;
    }
    Ok(())
}
