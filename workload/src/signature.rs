//! Detects mismatches between the types of a launch's arguments and the kernel's declared parameter types.
//!
//! A reference usually shares the kernel's signature, so both would read the same wrong bits and agree.

use serde::{Deserialize, Serialize};

use crate::element::ElementType;

/// The parameter types for which a mismatch is certainly an error. Vectors, structs and narrow floats are often passed
/// as another type on purpose.
#[derive(Debug, Clone, Copy, PartialEq, strum::VariantArray)]
pub enum DeclaredType {
    Float,
    Double,
    Integer,
    FloatPointer,
    DoublePointer,
}

/// One argument of one launch.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PassedArgument {
    pub entry: String,
    pub index: usize,
    pub name: String,
    pub element: ElementType,
    pub is_buffer: bool,
}

impl PassedArgument {
    pub fn is_incompatible_with(&self, declared_type: DeclaredType) -> bool {
        use ElementType::{F32, F64, I32, I64, U64};
        match (self.is_buffer, declared_type) {
            (false, DeclaredType::Float) => self.element != F32,
            (false, DeclaredType::Double) => self.element != F64,
            (false, DeclaredType::Integer) => matches!(self.element, F32 | F64),
            // A 64-bit integer scalar may be a null pointer.
            (false, DeclaredType::FloatPointer | DeclaredType::DoublePointer) => !matches!(self.element, I64 | U64),
            (true, DeclaredType::Float | DeclaredType::Double) => true,
            (true, DeclaredType::Integer) => false,
            (true, DeclaredType::FloatPointer) => matches!(self.element, F64 | I32 | I64),
            (true, DeclaredType::DoublePointer) => matches!(self.element, F32 | I32 | I64),
        }
    }

    pub fn format_mismatch(&self) -> String {
        let Self { entry, index, name, element, is_buffer } = self;
        let kind = if *is_buffer { "buffer" } else { "scalar" };
        format!(
            "`{name}` is a {kind} of {element} in [args], but parameter {} of `{entry}` has another type",
            index + 1
        )
    }
}
