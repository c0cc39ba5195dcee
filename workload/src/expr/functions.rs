//! The built-in functions.

use std::cmp::Ordering;

use super::{
    Error, Result,
    operators::ArithmeticOperator,
    value::{Value, check_length},
};

#[derive(Debug, Clone, Copy, strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Function {
    Abs,
    All,
    Any,
    CeilDiv,
    Float,
    Int,
    Len,
    List,
    Max,
    Min,
    Range,
    Sum,
}

impl Function {
    pub fn check_arity(self, argument_count: usize) -> Result<()> {
        let (is_valid, expected) = match self {
            Self::CeilDiv => (argument_count == 2, "two arguments"),
            Self::Range => ((1..=3).contains(&argument_count), "one to three arguments"),
            Self::Min | Self::Max => (argument_count >= 1, "a list or several values"),
            _ => (argument_count == 1, "one argument"),
        };
        if is_valid {
            Ok(())
        } else {
            Err(Error::new(format!("`{self}` takes {expected}, but the call has {argument_count}")))
        }
    }

    pub fn call(self, arguments: &[Value]) -> Result<Value> {
        let first = &arguments[0];
        let negate = |value: &Value| Value::Int(0).apply_arithmetic(ArithmeticOperator::Subtract, value);
        match self {
            Self::Abs if first.to_float()? < 0.0 => negate(first),
            Self::Abs => Value::Int(0).apply_arithmetic(ArithmeticOperator::Add, first),
            Self::All => Ok(Value::Bool(first.as_list()?.iter().all(Value::is_true))),
            Self::Any => Ok(Value::Bool(first.as_list()?.iter().any(Value::is_true))),
            Self::CeilDiv => negate(&negate(first)?.apply_arithmetic(ArithmeticOperator::FloorDivide, &arguments[1])?),
            Self::Float => first.to_float().map(Value::Float),
            Self::Int => match first {
                Value::Float(float) => Value::Float(float.trunc()).to_integral().map(Value::Int),
                _ => first.to_int().map(Value::Int),
            },
            Self::Len => Ok(Value::Int(first.as_list()?.len() as i64)),
            Self::List => first.as_list().map(|_| first.clone()),
            Self::Max => find_extremum(arguments, Ordering::Greater),
            Self::Min => find_extremum(arguments, Ordering::Less),
            Self::Range => build_range(arguments),
            Self::Sum => first
                .as_list()?
                .iter()
                .try_fold(Value::Int(0), |sum, item| sum.apply_arithmetic(ArithmeticOperator::Add, item)),
        }
    }
}

fn find_extremum(arguments: &[Value], ordering: Ordering) -> Result<Value> {
    let items = if let [list] = arguments { list.as_list()? } else { arguments };
    let (first, rest) =
        items.split_first().ok_or_else(|| Error::new("the argument of `min` or `max` is an empty list"))?;
    rest.iter()
        .try_fold(first, |best, item| Ok(if item.get_ordering(best)? == ordering { item } else { best }))
        .cloned()
}

fn build_range(arguments: &[Value]) -> Result<Value> {
    let get_argument = |index: usize| arguments[index].to_int().map(i128::from);
    let start = if arguments.len() == 1 { 0 } else { get_argument(0)? };
    let end = get_argument(if arguments.len() == 1 { 0 } else { 1 })?;
    let step = if arguments.len() == 3 { get_argument(2)? } else { 1 };
    if step == 0 {
        return Err(Error::new("the step of a `range` cannot be zero"));
    }
    let length = ((end - start + step - step.signum()) / step).max(0);
    check_length(usize::try_from(length).unwrap_or(usize::MAX))?;
    Value::from_items((0..length).map(|i| Value::Int((start + i * step) as i64)).collect())
}
