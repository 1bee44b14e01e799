//! Columns of lists in a Parquet file. The others are not read.

use std::fs::File;

use parquet::basic::{ConvertedType, LogicalType, Type};
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::DataType;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::schema::types::{ColumnDescriptor, SchemaDescriptor};

use super::columns::{Lists, Rows, Unreadable, Visit, Wanted};

const ROWS_AT_ONCE: usize = 256;

pub(super) fn read(file: File, wanted: &Wanted<'_>, visit: Visit<'_>) -> Result<(), Unreadable> {
    let reader = SerializedFileReader::new(file)?;
    let schema = reader.metadata().file_metadata().schema_descr();
    let rows_in_file = reader.metadata().file_metadata().num_rows();
    let of_ids = leaf_of_ids(schema, wanted.ids)?;
    let mut rows_read = 0;
    for group in 0..reader.num_row_groups() {
        let group = reader.get_row_group(group)?;
        let mut id_reader = group.get_column_reader(of_ids)?;
        let mut mask_readers = Vec::new();
        for (position, (name, _)) in wanted.masks.iter().enumerate() {
            if let Some(leaf) = leaf_of_list(schema, name) {
                mask_readers.push((position, schema.column(leaf), group.get_column_reader(leaf)?));
            }
        }
        let before_group = rows_read;
        loop {
            let ids = next_rows(&mut id_reader, &schema.column(of_ids))?;
            if ids.rows.is_empty() {
                break;
            }
            let mut masks = Vec::new();
            for (position, column, reader) in &mut mask_readers {
                masks.push((*position, next_rows(reader, column)?));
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
fn next_rows(reader: &mut ColumnReader, column: &ColumnDescriptor) -> Result<Lists, Unreadable> {
    match reader {
        // An unsigned number is stored as the signed one with the same bits.
        ColumnReader::Int32ColumnReader(reader)
            if column.converted_type() == ConvertedType::UINT_32 =>
        {
            read_lists(reader, column, |value| value.cast_unsigned().into())
        }
        ColumnReader::Int32ColumnReader(reader) => read_lists(reader, column, i64::from),
        ColumnReader::Int64ColumnReader(reader) => read_lists(reader, column, |value| value),
        ColumnReader::BoolColumnReader(reader) => read_lists(reader, column, i64::from),
        ColumnReader::FloatColumnReader(reader) => {
            read_lists(reader, column, |weight| i64::from(weight != 0.0))
        }
        ColumnReader::DoubleColumnReader(reader) => {
            read_lists(reader, column, |weight| i64::from(weight != 0.0))
        }
        _ => Err(Unreadable::no_lists_of_integers(column.name())),
    }
}

/// Each entry has two levels. A repetition level of 0 begins a row. The definition level is the
/// highest for a value, one below that of the list's elements for an empty list, and else a null.
fn read_lists<T: DataType>(
    reader: &mut ColumnReaderImpl<T>,
    column: &ColumnDescriptor,
    to_integer: impl Fn(T::T) -> i64,
) -> Result<Lists, Unreadable> {
    let of_value = column.max_def_level();
    let of_empty_list = of_value - 1 - i16::from(column.self_type().is_optional());
    let mut definitions = Vec::new();
    let mut repetitions = Vec::new();
    let mut values = Vec::new();
    reader.read_records(
        ROWS_AT_ONCE,
        Some(&mut definitions),
        Some(&mut repetitions),
        &mut values,
    )?;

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
