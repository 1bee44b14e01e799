//! Columns of lists in a Parquet file. The others are not read.

use std::fs::File;

use parquet::basic::{ConvertedType, LogicalType, Type};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::schema::types::{ColumnDescriptor, SchemaDescriptor};

use super::columns::{Lists, Rows, Unreadable, Visit, Wanted};

const MOST_ROWS_AT_ONCE: i64 = 256;
/// Fewer rows are read at once if they are so long that they would hold more values.
const VALUES_AT_ONCE: i64 = 1 << 20;
/// A column of ids may inflate to this many times its stored bytes, which is the most that deflate gives.
const MOST_INFLATION: i64 = 1100;
/// Below these, any inflation is harmless.
const ALWAYS_ALLOWED_BYTES: i64 = 1 << 26;
const ALWAYS_ALLOWED_VALUES: i64 = 1 << 23;

pub(super) fn read(file: File, wanted: &Wanted<'_>, visit: Visit<'_>) -> Result<(), Unreadable> {
    let reader = SerializedFileReader::new(file)?;
    let schema = reader.metadata().file_metadata().schema_descr();
    let rows_in_file = reader.metadata().file_metadata().num_rows();
    let of_ids = leaf_of_ids(schema, wanted.ids)?;
    let mut rows_read = 0;
    for group in 0..reader.num_row_groups() {
        let group = reader.get_row_group(group)?;
        let mut id_reader = group.get_column_reader(of_ids)?;
        let id_chunk = group.metadata().column(of_ids);
        check_plausible(id_chunk, id_chunk)?;
        let mean_length = id_chunk.num_values() / group.metadata().num_rows().max(1);
        let at_once = (VALUES_AT_ONCE / mean_length.max(1)).clamp(1, MOST_ROWS_AT_ONCE) as usize;
        let mut mask_readers = Vec::new();
        for (position, (name, _)) in wanted.masks.iter().enumerate() {
            if let Some(leaf) = leaf_of_list(schema, name) {
                check_plausible(group.metadata().column(leaf), id_chunk)?;
                mask_readers.push((position, schema.column(leaf), group.get_column_reader(leaf)?));
            }
        }
        let before_group = rows_read;
        loop {
            let ids = next_rows(&mut id_reader, &schema.column(of_ids), at_once)?;
            if ids.rows.is_empty() {
                break;
            }
            let mut masks = Vec::new();
            for (position, column, reader) in &mut mask_readers {
                masks.push((*position, next_rows(reader, column, at_once)?));
            }
            rows_read += ids.rows.len() as i64;
            if !visit(Rows { ids, masks, share_read: rows_read as f64 / rows_in_file as f64 }) {
                return Ok(());
            }
        }
        let stated = group.metadata().num_rows();
        let found = rows_read - before_group;
        if found != stated {
            return Err(Unreadable(format!("a group of {stated} rows holds {found}")));
        }
    }
    Ok(())
}

/// Refuses a column that would take far more memory than real ids can. A mask compresses without
/// bound, so it is held against the stored bytes of its `ids`.
pub(super) fn check_plausible(
    column: &ColumnChunkMetaData,
    ids: &ColumnChunkMetaData,
) -> Result<(), Unreadable> {
    let most = ids.compressed_size().saturating_mul(MOST_INFLATION);
    let bytes = column.uncompressed_size();
    let values = column.num_values();
    if bytes <= most.max(ALWAYS_ALLOWED_BYTES) && values <= most.max(ALWAYS_ALLOWED_VALUES) {
        return Ok(());
    }
    Err(Unreadable(format!(
        "{} stored bytes would inflate to {values} values in {bytes} bytes, past the limit of \
         {MOST_INFLATION} times as many",
        column.compressed_size()
    )))
}

fn leaf_of_ids(schema: &SchemaDescriptor, name: &str) -> Result<usize, Unreadable> {
    let names = || schema.root_schema().get_fields().iter().map(|field| field.name());
    if !names().any(|other| other == name) {
        return Err(Unreadable::no_such_column(name, names()));
    }
    match leaf_of_list(schema, name) {
        Some(leaf) if holds_integers(&schema.column(leaf)) => Ok(leaf),
        _ => Err(Unreadable::no_lists_of_integers(name)),
    }
}

/// The number of the column with this name, if it holds plain lists of numbers or booleans.
fn leaf_of_list(schema: &SchemaDescriptor, name: &str) -> Option<usize> {
    let has_name = |&leaf: &usize| schema.get_column_root(leaf).name() == name;
    let [leaf] = Vec::from_iter((0..schema.num_columns()).filter(has_name))[..] else {
        return None;
    };
    let column = schema.column(leaf);
    // The path of a list's element has at most three parts. That of a struct's field has more.
    let is_list = column.max_rep_level() == 1 && column.path().parts().len() <= 3;
    let is_flag = matches!(column.physical_type(), Type::BOOLEAN | Type::FLOAT | Type::DOUBLE);
    (is_list && (is_flag || holds_integers(&column))).then_some(leaf)
}

/// Dates, decimals and times are stored as integers too.
fn holds_integers(column: &ColumnDescriptor) -> bool {
    use ConvertedType::{INT_8, INT_16, INT_32, INT_64, NONE, UINT_8, UINT_16, UINT_32, UINT_64};

    let means_integer = match column.logical_type_ref() {
        Some(kind) => matches!(kind, LogicalType::Integer { .. }),
        None => [NONE, INT_8, INT_16, INT_32, INT_64, UINT_8, UINT_16, UINT_32, UINT_64]
            .contains(&column.converted_type()),
    };
    means_integer && matches!(column.physical_type(), Type::INT32 | Type::INT64)
}

/// No rows at the end of the group.
fn next_rows(
    reader: &mut ColumnReader,
    column: &ColumnDescriptor,
    rows: usize,
) -> Result<Lists, Unreadable> {
    match reader {
        // An unsigned number is stored as the signed one with the same bits.
        ColumnReader::Int32ColumnReader(reader)
            if column.converted_type() == ConvertedType::UINT_32 =>
        {
            read_lists(reader, column, rows, |value| value.cast_unsigned().into())
        }
        ColumnReader::Int32ColumnReader(reader) => read_lists(reader, column, rows, i64::from),
        ColumnReader::Int64ColumnReader(reader) => read_lists(reader, column, rows, |value| value),
        ColumnReader::BoolColumnReader(reader) => read_lists(reader, column, rows, i64::from),
        ColumnReader::FloatColumnReader(reader) => {
            read_lists(reader, column, rows, |weight| i64::from(weight != 0.0))
        }
        ColumnReader::DoubleColumnReader(reader) => {
            read_lists(reader, column, rows, |weight| i64::from(weight != 0.0))
        }
        _ => Err(Unreadable::no_lists_of_integers(column.name())),
    }
}

/// Each entry has two levels. A repetition level of 0 begins a row. The definition level is the
/// highest for a value, one below that of the list's elements for an empty list, and else a null.
fn read_lists<T: DataType>(
    reader: &mut ColumnReaderImpl<T>,
    column: &ColumnDescriptor,
    most_rows: usize,
    to_integer: impl Fn(T::T) -> i64,
) -> Result<Lists, Unreadable> {
    let of_value = column.max_def_level();
    let of_empty_list = of_value - 1 - i16::from(column.self_type().is_optional());
    let mut definitions = Vec::new();
    let mut repetitions = Vec::new();
    let mut values = Vec::new();
    reader.read_records(most_rows, Some(&mut definitions), Some(&mut repetitions), &mut values)?;

    let mut rows = Vec::new();
    let mut definitions = &definitions[..];
    let mut start = 0;
    for entries in repetitions.chunk_by(|_, &next| next != 0) {
        let levels = definitions.split_off(..entries.len()).unwrap_or_default();
        let count = levels.iter().filter(|&&level| level == of_value).count();
        let has_no_null = count == entries.len() || levels == [of_empty_list];
        rows.push(has_no_null.then_some(start..start + count));
        start += count;
    }
    Ok(Lists { values: values.into_iter().map(to_integer).collect(), rows })
}
