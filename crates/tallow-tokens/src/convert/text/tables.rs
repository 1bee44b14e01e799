//! The rows of Parquet and Arrow files, as the values that a template takes.

use std::fs::File;
use std::io::Seek;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type, Int32Type, Int64Type};
use arrow_array::{Array, ArrayRef};
use minijinja::Value;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Field;
use parquet::schema::types::Type;

use super::record::{
    Content, MAX_DOCUMENT_BYTES, Position, Record, TOOLS, USUAL_COLUMNS, Visit, too_long,
};
use crate::convert::columns::Unreadable;
use crate::convert::{arrow, parquet::check_plausible};

const PARQUET_ROWS_AT_ONCE: usize = 64;

pub(super) fn read_parquet(
    file: File,
    column: Option<&str>,
    visit: Visit<'_>,
) -> Result<(), Unreadable> {
    let reader = SerializedFileReader::new(file)?;
    let metadata = reader.metadata().file_metadata();
    let mut fields = metadata.schema().get_fields().to_vec();
    let wanted = wanted_columns(column, fields.iter().map(|field| field.name()).collect())?;
    fields.retain(|field| wanted.contains(&field.name()));
    for chunk in reader.metadata().row_groups().iter().flat_map(|group| group.columns()) {
        if chunk.column_path().parts().first().is_some_and(|name| wanted.contains(&name.as_str())) {
            check_plausible(chunk, chunk)?;
        }
    }
    let projection =
        Type::group_type_builder(metadata.schema().name()).with_fields(fields).build()?;
    let rows = reader.get_row_iter(Some(projection))?.with_batch_size(PARQUET_ROWS_AT_ONCE);
    let mut rows_read = 0;
    for row in rows {
        let record = record_of(rows_read, |bytes| parquet_value(&Field::Group(row?), bytes))?;
        rows_read += 1;
        if !visit(record, rows_read as f64 / metadata.num_rows() as f64) {
            return Ok(());
        }
    }
    if u64::try_from(metadata.num_rows()) != Ok(rows_read) {
        return Err(Unreadable(format!(
            "a file of {} rows holds {rows_read}",
            metadata.num_rows()
        )));
    }
    Ok(())
}

pub(super) fn read_arrow(
    mut file: &File,
    column: Option<&str>,
    visit: Visit<'_>,
) -> Result<(), Unreadable> {
    let batches = arrow::open(file)?;
    let schema = batches.schema();
    let names = schema.fields().iter().map(|field| field.name().as_str());
    let wanted = wanted_columns(column, names.collect())?;
    let file_bytes = file.metadata()?.len();
    let mut rows_read = 0;
    for batch in batches {
        let batch = batch?;
        let share_read = file.stream_position()? as f64 / file_bytes as f64;
        let columns = wanted.iter().filter_map(|&name| Some((name, batch.column_by_name(name)?)));
        for row in 0..batch.num_rows() {
            let record = record_of(rows_read, |bytes| arrow_map(columns.clone(), row, bytes))?;
            rows_read += 1;
            if !visit(record, share_read) {
                return Ok(());
            }
        }
    }
    Ok(())
}

/// Those of a table's columns that are read.
fn wanted_columns<'a>(
    column: Option<&'a str>,
    names: Vec<&str>,
) -> Result<Vec<&'a str>, Unreadable> {
    let mut wanted = column.map_or(USUAL_COLUMNS.into(), |column| vec![column]);
    if !wanted.iter().any(|name| names.contains(name)) {
        return Err(Unreadable::no_such_column(wanted[wanted.len() - 1], names.into_iter()));
    }
    if column != Some(TOOLS) {
        wanted.push(TOOLS);
    }
    Ok(wanted)
}

/// `read` gives the row's value, and adds up its bytes.
fn record_of(
    row: u64,
    read: impl FnOnce(&mut usize) -> Result<Value, Unreadable>,
) -> Result<Record, Unreadable> {
    let position = Position::Row(row);
    let mut bytes = 0;
    let value = read(&mut bytes)
        .map_err(|Unreadable(cause)| Unreadable(format!("at {position}: {cause}")))?;
    if bytes > MAX_DOCUMENT_BYTES {
        return Err(Unreadable(too_long(position)));
    }
    Ok(Record { position, content: Content::Row(value), bytes })
}

fn text_value(text: &str, bytes: &mut usize) -> Value {
    *bytes += text.len();
    text.into()
}

fn parquet_value(field: &Field, bytes: &mut usize) -> Result<Value, Unreadable> {
    *bytes += size_of::<Value>();
    Ok(match field {
        Field::Null => ().into(),
        Field::Bool(flag) => (*flag).into(),
        Field::Int(number) => (*number).into(),
        Field::Long(number) => (*number).into(),
        Field::Float(number) => (*number).into(),
        Field::Double(number) => (*number).into(),
        Field::Str(text) => text_value(text, bytes),
        Field::Bytes(text) => text_value(text.as_utf8()?, bytes),
        Field::ListInternal(list) => {
            let items = list.elements().iter().map(|item| parquet_value(item, bytes));
            items.collect::<Result<Vec<_>, _>>()?.into()
        }
        Field::Group(group) => {
            let mut pairs = Vec::new();
            for (name, field) in group.get_column_iter() {
                pairs.push((name, parquet_value(field, bytes)?));
            }
            Value::from_pairs(pairs)
        }
        _ => return Err(unknown_type()),
    })
}

fn arrow_map<'a>(
    columns: impl Iterator<Item = (&'a str, &'a ArrayRef)>,
    row: usize,
    bytes: &mut usize,
) -> Result<Value, Unreadable> {
    let mut pairs = Vec::new();
    for (name, column) in columns {
        pairs.push((name, arrow_value(column, row, bytes)?));
    }
    Ok(Value::from_pairs(pairs))
}

fn arrow_list(items: &ArrayRef, bytes: &mut usize) -> Result<Value, Unreadable> {
    let mut values = Vec::new();
    // A list of nulls takes no room in the file, however long it is.
    for item in 0..items.len() {
        if *bytes > MAX_DOCUMENT_BYTES {
            break;
        }
        values.push(arrow_value(items, item, bytes)?);
    }
    Ok(values.into())
}

fn arrow_value(array: &ArrayRef, row: usize, bytes: &mut usize) -> Result<Value, Unreadable> {
    *bytes += size_of::<Value>();
    if array.is_null(row) || array.data_type().is_null() {
        Ok(().into())
    } else if let Some(texts) = array.as_string_opt::<i32>() {
        Ok(text_value(texts.value(row), bytes))
    } else if let Some(texts) = array.as_string_opt::<i64>() {
        Ok(text_value(texts.value(row), bytes))
    } else if let Some(texts) = array.as_string_view_opt() {
        Ok(text_value(texts.value(row), bytes))
    } else if let Some(lists) = array.as_list_opt::<i32>() {
        arrow_list(&lists.value(row), bytes)
    } else if let Some(lists) = array.as_list_opt::<i64>() {
        arrow_list(&lists.value(row), bytes)
    } else if let Some(structs) = array.as_struct_opt() {
        arrow_map(structs.column_names().into_iter().zip(structs.columns()), row, bytes)
    } else if let Some(flags) = array.as_boolean_opt() {
        Ok(flags.value(row).into())
    } else if let Some(numbers) = array.as_primitive_opt::<Int32Type>() {
        Ok(numbers.value(row).into())
    } else if let Some(numbers) = array.as_primitive_opt::<Int64Type>() {
        Ok(numbers.value(row).into())
    } else if let Some(numbers) = array.as_primitive_opt::<Float32Type>() {
        Ok(numbers.value(row).into())
    } else if let Some(numbers) = array.as_primitive_opt::<Float64Type>() {
        Ok(numbers.value(row).into())
    } else {
        Err(unknown_type())
    }
}

fn unknown_type() -> Unreadable {
    Unreadable("a value is of a type that JSON lacks, such as a date; store it as text".into())
}
