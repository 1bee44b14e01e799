//! HDF5's types as [`Element`]s.

use hdf5_pure::{Datatype, DatatypeByteOrder, StringPadding};
use tallow_files::{NumberKind, NumberType};

use crate::container::element::{Element, Field};

pub(super) fn element_of(datatype: &Datatype) -> Element {
    let bytes = datatype.type_size() as usize;
    match (datatype, number_type(datatype)) {
        (Datatype::Enumeration { members, .. }, Some(numbers))
            if members.iter().map(|member| &member.name).eq(["FALSE", "TRUE"]) =>
        {
            Element::Bool(numbers)
        }
        (_, Some(numbers)) => Element::Number(numbers),
        (Datatype::String { padding: StringPadding::SpacePad, .. }, _) => {
            Element::Padded(bytes, ' ')
        }
        (Datatype::String { .. }, _) => Element::Padded(bytes, '\0'),
        (Datatype::VariableLength { .. }, _) => Element::Text,
        (Datatype::Compound { members, .. }, _) => {
            let fields = members.iter().map(|member| Field {
                name: member.name.clone(),
                first_byte: member.byte_offset as usize,
                element: element_of(&member.datatype),
            });
            Element::Record(bytes, fields.collect())
        }
        (Datatype::Array { base_type, dimensions }, _) => {
            match (number_type(base_type), &dimensions[..]) {
                (Some(numbers), &[count]) => Element::Numbers(numbers, count as usize),
                _ => Element::Other(bytes),
            }
        }
        _ => Element::Other(bytes),
    }
}

/// `None` unless the type is an ordinary integer or IEEE float, or an enumeration of such.
fn number_type(datatype: &Datatype) -> Option<NumberType> {
    match datatype {
        Datatype::FixedPoint { size, byte_order, layout } => {
            let kind = if layout.signed { NumberKind::Signed } else { NumberKind::Unsigned };
            unpadded(kind, *size, layout.bit_precision.into(), byte_order)
        }
        // The size of the mantissa tells IEEE's floats from others, such as bfloat16.
        Datatype::FloatingPoint { size, byte_order, layout }
            if matches!((size, layout.mantissa_size), (2, 10) | (4, 23) | (8, 52)) =>
        {
            unpadded(NumberKind::Float, *size, layout.bit_precision.into(), byte_order)
        }
        Datatype::Enumeration { size, base_type, .. } if *size == base_type.type_size() => {
            number_type(base_type)
        }
        _ => None,
    }
}

/// The type of numbers that use all bits of their bytes, in little-endian or big-endian order.
fn unpadded(
    kind: NumberKind,
    bytes: u32,
    bits: u64,
    order: &DatatypeByteOrder,
) -> Option<NumberType> {
    if bits != 8 * u64::from(bytes) || *order == DatatypeByteOrder::Vax {
        return None;
    }
    NumberType::new(kind, bytes as usize, *order == DatatypeByteOrder::BigEndian)
}
