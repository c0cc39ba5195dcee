//! Values, and Python's operators on them.

use std::{cmp::Ordering, fmt, sync::Arc};

use benchfleet_shared::values::Scalar;
use itertools::Itertools;

use super::{
    Error, Result,
    operators::{ArithmeticOperator, ComparisonOperator},
};

const MAX_LIST_LENGTH: usize = 1_000_000;

#[derive(Debug, Clone)]
pub enum Value {
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(Arc<String>),
    List(Arc<Vec<Value>>),
}

pub fn check_length(length: usize) -> Result<()> {
    if length > MAX_LIST_LENGTH {
        Err(Error::new(format!("the list has {length} items; the limit is {MAX_LIST_LENGTH}")))
    } else {
        Ok(())
    }
}

fn create_overflow_error() -> Error {
    Error::new("the result does not fit in 64 bits")
}

impl Value {
    pub fn from_text(text: &str) -> Self {
        Self::Text(Arc::new(text.into()))
    }

    pub fn from_items(items: Vec<Self>) -> Result<Self> {
        check_length(items.len()).map(|()| Self::List(Arc::new(items)))
    }

    #[inline]
    pub fn is_true(&self) -> bool {
        match self {
            Self::Bool(boolean) => *boolean,
            Self::Int(integer) => *integer != 0,
            Self::Float(float) => *float != 0.0,
            Self::Text(text) => !text.is_empty(),
            Self::List(items) => !items.is_empty(),
        }
    }

    /// Returns the cost of traversing the value once, in list items and string bytes.
    pub(super) fn compute_traversal_cost(&self) -> usize {
        match self {
            Self::Text(text) => text.len(),
            Self::List(items) => items.len() + items.iter().map(Self::compute_traversal_cost).sum::<usize>(),
            _ => 0,
        }
    }

    #[cold]
    fn create_type_error(&self, expected: &str) -> Error {
        Error::new(format!("expected {expected} but got {:.60}", self.to_string()))
    }

    #[inline]
    pub fn to_int(&self) -> Result<i64> {
        self.as_int().ok_or_else(|| self.create_type_error("an integer"))
    }

    #[inline]
    fn as_int(&self) -> Option<i64> {
        match *self {
            Self::Bool(boolean) => Some(boolean.into()),
            Self::Int(integer) => Some(integer),
            _ => None,
        }
    }

    /// Converts an integer, or a float with no fractional part such as `n / 2` for an even `n`, to an `i64`.
    pub fn to_integral(&self) -> Result<i64> {
        match *self {
            Self::Float(float) if float.fract() == 0.0 && float.abs() < 2f64.powi(63) => Ok(float as i64),
            Self::Float(float) => {
                Err(Error::new(format!("{float:?} is not an integer; divide with `//` or `ceil_div`")))
            }
            _ => self.to_int(),
        }
    }

    #[inline]
    pub fn to_float(&self) -> Result<f64> {
        match *self {
            Self::Float(float) => Ok(float),
            _ => self.as_int().map(|integer| integer as f64).ok_or_else(|| self.create_type_error("a number")),
        }
    }

    pub fn as_list(&self) -> Result<&[Self]> {
        if let Self::List(items) = self { Ok(items) } else { Err(self.create_type_error("a list")) }
    }

    pub fn to_scalar(&self) -> Result<Scalar> {
        Ok(match self {
            Self::Bool(boolean) => Scalar::Bool(*boolean),
            Self::Int(integer) => Scalar::Int(*integer),
            Self::Float(float) => Scalar::Float(*float),
            Self::Text(text) => Scalar::Text(text.to_string()),
            Self::List(_) => return Err(self.create_type_error("a scalar")),
        })
    }

    /// Formats the value for C source: booleans are 1 and 0, and a string is written without quotes.
    pub fn to_source_text(&self) -> Result<String> {
        Ok(match self.to_scalar()? {
            Scalar::Bool(boolean) => u8::from(boolean).to_string(),
            Scalar::Text(text) if text.contains(char::is_control) || text.ends_with('\\') => {
                return Err(self.create_type_error("one line of text"));
            }
            other => other.to_string(),
        })
    }

    #[inline]
    pub(super) fn apply_arithmetic(&self, op: ArithmeticOperator, other: &Self) -> Result<Self> {
        match (self.as_int(), other.as_int()) {
            (Some(left), Some(right)) => apply_integer_arithmetic(op, left, right),
            _ => self.apply_mixed_arithmetic(op, other),
        }
    }

    fn apply_mixed_arithmetic(&self, op: ArithmeticOperator, other: &Self) -> Result<Self> {
        match (op, self, other) {
            (ArithmeticOperator::Add, Self::List(left), Self::List(right)) => {
                Self::from_items([&left[..], &right[..]].concat())
            }
            (ArithmeticOperator::Add, Self::Text(left), Self::Text(right)) => {
                Ok(Self::Text(Arc::new(format!("{left}{right}"))))
            }
            (ArithmeticOperator::Multiply, list @ Self::List(items), repeat_count)
            | (ArithmeticOperator::Multiply, repeat_count, list @ Self::List(items)) => {
                let repeat_count = usize::try_from(repeat_count.to_int()?).unwrap_or(0);
                check_length(list.compute_traversal_cost().saturating_mul(repeat_count))?;
                Self::from_items(items.iter().cycle().take(items.len() * repeat_count).cloned().collect())
            }
            _ => apply_float_arithmetic(op, self.to_float()?, other.to_float()?),
        }
    }

    fn equals(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::List(left), Self::List(right)) => {
                left.len() == right.len() && left.iter().zip(right.iter()).all(|(left, right)| left.equals(right))
            }
            _ => self.try_get_ordering(other) == Some(Ordering::Equal),
        }
    }

    #[inline]
    fn try_get_ordering(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Text(left), Self::Text(right)) => Some(left.cmp(right)),
            (Self::Float(left), Self::Float(right)) => left.partial_cmp(right),
            (Self::Float(left), right) => left.partial_cmp(&(right.as_int()? as f64)),
            (left, Self::Float(right)) => (left.as_int()? as f64).partial_cmp(right),
            (left, right) => Some(left.as_int()?.cmp(&right.as_int()?)),
        }
    }

    #[inline]
    pub(super) fn get_ordering(&self, other: &Self) -> Result<Ordering> {
        let create_comparison_error =
            || Error::new(format!("cannot compare {:.60} with {:.60}", self.to_string(), other.to_string()));
        self.try_get_ordering(other).ok_or_else(create_comparison_error)
    }

    #[inline]
    pub(super) fn apply_comparison(&self, op: ComparisonOperator, other: &Self) -> Result<bool> {
        Ok(match op {
            ComparisonOperator::Equal => self.equals(other),
            ComparisonOperator::NotEqual => !self.equals(other),
            ComparisonOperator::Less => self.get_ordering(other)?.is_lt(),
            ComparisonOperator::LessOrEqual => self.get_ordering(other)?.is_le(),
            ComparisonOperator::Greater => self.get_ordering(other)?.is_gt(),
            ComparisonOperator::GreaterOrEqual => self.get_ordering(other)?.is_ge(),
            ComparisonOperator::In => other.contains(self)?,
            ComparisonOperator::NotIn => !other.contains(self)?,
        })
    }

    fn contains(&self, needle: &Self) -> Result<bool> {
        match (self, needle) {
            (Self::Text(haystack), Self::Text(needle)) => Ok(haystack.contains(needle.as_str())),
            _ => Ok(self.as_list()?.iter().any(|item| item.equals(needle))),
        }
    }
}

/// Applies `op` to two integers. Returns `None` if the result is not an integer or overflows.
#[inline(always)]
pub(super) fn try_integer_arithmetic(op: ArithmeticOperator, a: i64, b: i64) -> Option<i64> {
    // Rust rounds a quotient towards zero, whereas Python rounds towards negative infinity.
    let is_rounded_up = |remainder: i64| remainder != 0 && (remainder < 0) != (b < 0);
    match op {
        ArithmeticOperator::Add => a.checked_add(b),
        ArithmeticOperator::Subtract => a.checked_sub(b),
        ArithmeticOperator::Multiply => a.checked_mul(b),
        ArithmeticOperator::FloorDivide => a.checked_div(b).map(|quotient| quotient - i64::from(is_rounded_up(a % b))),
        ArithmeticOperator::Modulo if b != 0 => {
            Some(a.wrapping_rem(b)).map(|remainder| if is_rounded_up(remainder) { remainder + b } else { remainder })
        }
        // With an exponent above 64, only the bases 0, 1 and -1 do not overflow, and their result depends only on the
        // exponent's parity.
        ArithmeticOperator::Power if b >= 0 => a.checked_pow(b.min(64 + b % 2) as u32),
        _ => None,
    }
}

fn apply_integer_arithmetic(op: ArithmeticOperator, a: i64, b: i64) -> Result<Value> {
    match try_integer_arithmetic(op, a, b) {
        Some(result) => Ok(Value::Int(result)),
        None if b == 0 || op == ArithmeticOperator::Divide || (op == ArithmeticOperator::Power && b < 0) => {
            apply_float_arithmetic(op, a as f64, b as f64)
        }
        None => Err(create_overflow_error()),
    }
}

fn apply_float_arithmetic(op: ArithmeticOperator, a: f64, b: f64) -> Result<Value> {
    let modulo = || match a % b {
        remainder if remainder != 0.0 && (remainder < 0.0) != (b < 0.0) => remainder + b,
        remainder => remainder,
    };
    let result = match op {
        ArithmeticOperator::Divide | ArithmeticOperator::FloorDivide | ArithmeticOperator::Modulo if b == 0.0 => {
            return Err(Error::new("division by zero"));
        }
        ArithmeticOperator::Add => a + b,
        ArithmeticOperator::Subtract => a - b,
        ArithmeticOperator::Multiply => a * b,
        ArithmeticOperator::Divide => a / b,
        ArithmeticOperator::FloorDivide => ((a - modulo()) / b).round(),
        ArithmeticOperator::Modulo => modulo(),
        ArithmeticOperator::Power => a.powf(b),
    };
    if result.is_finite() { Ok(Value::Float(result)) } else { Err(Error::new("the result is not a finite number")) }
}

impl From<&Scalar> for Value {
    fn from(scalar: &Scalar) -> Self {
        match scalar {
            Scalar::Bool(boolean) => Self::Bool(*boolean),
            Scalar::Int(integer) => Self::Int(*integer),
            Scalar::Float(float) => Self::Float(*float),
            Scalar::Text(text) => Self::from_text(text),
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(boolean) => f.write_str(if *boolean { "True" } else { "False" }),
            Self::Int(integer) => integer.fmt(f),
            Self::Float(float) => write!(f, "{float:?}"),
            Self::Text(text) => write!(f, "'{}'", text.escape_debug()),
            Self::List(items) => write!(f, "[{}]", items.iter().format(", ")),
        }
    }
}
