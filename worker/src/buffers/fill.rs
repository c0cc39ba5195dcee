//! Generates the contents of input buffers. They are identical on every device and in every run.

use std::{fs::File, ops::Range, os::unix::fs::FileExt};

use benchfleet_shared::{
    ids::ContentHash,
    validation::{ErrorPath, ValidationError},
};
use benchfleet_worker_protocol::InputSet;
use benchfleet_workload::{
    ElementType,
    expr::{BoundExpr, Scope, Value},
    kernel::{Arg, Fill, INDEX_VARIABLE},
};
use itertools::Itertools;

use super::random::RandomFill;
use crate::elements::encode_element;

enum Source {
    Random(RandomFill),
    /// One encoded element.
    Constant(Vec<u8>),
    Computed(BoundExpr),
    File(File),
}

/// Generates any part of one buffer's `fill`.
pub struct Generator {
    source: Source,
    element: ElementType,
    /// The workload key that errors refer to.
    key: String,
}

impl Generator {
    /// Returns `None` if `arg`, the buffer `name`, has no `fill`.
    pub fn new(
        name: &str,
        arg: &Arg,
        byte_count: usize,
        scope: Scope,
        input_set: InputSet,
    ) -> Result<Option<Self>, ValidationError> {
        let Some(fill) = &arg.fill else { return Ok(None) };
        let element = arg.element;
        let key = format!("args.{name}.fill");
        let source = match fill {
            Fill::Random => {
                let primary_seed = ContentHash::from_identity(&(name, arg.seed)).to_seed();
                let seed = if input_set == InputSet::Primary { primary_seed } else { !primary_seed };
                let [low, high] = arg.evaluate_random_range(name, scope)?.unwrap_or(get_default_range(element));
                Source::Random(RandomFill { element, seed, low, high })
            }
            Fill::Computed(expr) => Source::Computed(expr.bind_names(&[INDEX_VARIABLE], scope).at_path(&key)?),
            Fill::File(raw) => {
                let file = File::open(raw.file.render(scope).at_path(&key)?).at_path(&key)?;
                let file_bytes = file.metadata().at_path(&key)?.len();
                if file_bytes != byte_count as u64 {
                    let message =
                        format!("the file has {file_bytes} bytes; on this device the buffer has {byte_count}");
                    return Err(ValidationError::new(key, message));
                }
                Source::File(file)
            }
        };
        let mut generator = Self { source, element, key };
        if matches!(fill, Fill::Computed(expr) if !expr.list_names().contains(&INDEX_VARIABLE)) {
            generator.source = Source::Constant(generator.generate_bytes(0..element.get_byte_size())?);
        }
        Ok(Some(generator))
    }

    pub fn as_random(&self) -> Option<RandomFill> {
        if let Source::Random(fill) = self.source { Some(fill) } else { None }
    }

    /// Returns the value of every byte, if all are equal.
    pub fn get_uniform_byte(&self) -> Option<u8> {
        if let Source::Constant(bytes) = &self.source { bytes.iter().copied().all_equal_value().ok() } else { None }
    }

    /// `range` must consist of whole elements.
    pub fn generate_bytes(&self, range: Range<usize>) -> Result<Vec<u8>, ValidationError> {
        let element = self.element;
        let indices = range.start / element.get_byte_size()..range.end / element.get_byte_size();
        match &self.source {
            Source::Random(fill) => Ok(fill.generate_elements(indices)),
            Source::Constant(bytes) => Ok(bytes.repeat(indices.len())),
            Source::Computed(expression) => {
                let mut bytes = Vec::with_capacity(range.len());
                for index in indices {
                    let value =
                        expression.eval(&[Value::Int(index as i64)]).and_then(|value| element.convert_value(&value));
                    let value =
                        value.map_err(|error| ValidationError::new(&self.key, format!("{error}, for i={index}")))?;
                    encode_element(element, &value, &mut bytes);
                }
                Ok(bytes)
            }
            Source::File(file) => {
                let mut bytes = vec![0; range.len()];
                file.read_exact_at(&mut bytes, range.start as u64).at_path(&self.key).map(|()| bytes)
            }
        }
    }
}

/// Returns the default range of random values. Floats have both signs, so that their sum stays small and one missing
/// term is detectable.
fn get_default_range(element: ElementType) -> [f64; 2] {
    match element {
        ElementType::Bytes => [0.0, 256.0],
        _ if element.get_integer_range().is_some() => [0.0, 100.0],
        _ => [-1.0, 1.0],
    }
}
